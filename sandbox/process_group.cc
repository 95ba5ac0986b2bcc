#include "sandbox/process_group.h"

#include <algorithm>
#include <csignal>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "sandbox/folder_reader.h"

namespace encke::sandbox {
namespace {

// Descriptors and mappings. A group with more cannot make an inspection take longer.
constexpr int kMaxInspected = 100'000;

// Not by way of parents, since a process whose parent has ended is no descendant any more.
std::vector<pid_t> Members(pid_t group) {
  std::vector<pid_t> members;
  Listing processes("/proc");
  while (const char* name = processes.Next()) {
    pid_t id = 0;
    if (absl::SimpleAtoi(name, &id) && getpgid(id) == group) members.push_back(id);
  }
  return members;
}

class Inspection {
 public:
  Inspection(const Folders& folders, std::set<FileId> exempt) : seen_(std::move(exempt)) {
    for (const std::filesystem::path& root : folders.roots) {
      // As /proc/PID/maps spells it.
      prefixes_.push_back(absl::StrReplaceAll(root.string() + "/", {{"\n", "\\012"}}));
      if (struct stat facts{}; stat(root.c_str(), &facts) == 0) disks_.insert(facts.st_dev);
    }
  }

  // Its threads share their descriptors and mappings, but one that has ended shows neither.
  void AddProcess(pid_t id) {
    const std::string tasks = absl::StrCat("/proc/", id, "/task/");
    Listing threads(tasks.c_str());
    while (const char* thread = threads.Next()) {
      std::ifstream maps(tasks + thread + "/maps");
      if (!maps && errno == EACCES) return GiveUp();
      if (maps.peek() == EOF) continue;
      AddDescriptors(tasks + thread + "/fd/");
      return AddMappings(maps);
    }
  }

  GroupFiles& files() { return files_; }

 private:
  void GiveUp() { files_.has_unmeasured = files_.can_write = true; }

  void AddDescriptors(const std::string& folder) {
    Listing descriptors(folder.c_str());
    while (const char* name = descriptors.Next()) {
      if (++inspected_ > kMaxInspected) return GiveUp();
      struct stat facts {};
      if (fstatat(descriptors.fd(), name, &facts, 0) != 0) continue;
      const bool unnamed =
          facts.st_nlink == 0 && (S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode));
      if (!unnamed && !(S_ISREG(facts.st_mode) && disks_.contains(facts.st_dev))) continue;
      if (!seen_.emplace(facts.st_dev, facts.st_ino).second) continue;
      if (unnamed) files_.unnamed.Add(facts);
      // The link's own mode tells how the file was opened.
      struct stat link {};
      fstatat(descriptors.fd(), name, &link, AT_SYMLINK_NOFOLLOW);
      if ((link.st_mode & S_IWUSR) == 0) continue;
      files_.can_write = true;
      files_.open.emplace_back(folder + name, facts.st_size);
    }
  }

  // A line reads: ADDRESSES rwxs OFFSET DEVICE INODE PATH (deleted)
  void AddMappings(std::istream& maps) {
    for (std::string line; std::getline(maps, line);) {
      if (++inspected_ > kMaxInspected) return GiveUp();
      const size_t path = line.find('/');
      if (path == std::string::npos || !line.ends_with(" (deleted)")) continue;
      const auto holds_it = [&](const std::string& prefix) {
        return line.compare(path, prefix.size(), prefix) == 0;
      };
      if (std::ranges::none_of(prefixes_, holds_it)) continue;
      files_.has_unmeasured = true;
      files_.can_write |= line[line.find(' ') + 4] == 's';
    }
  }

  std::set<FileId> seen_;
  std::set<dev_t> disks_;
  std::vector<std::string> prefixes_;
  int inspected_ = 0;
  GroupFiles files_;
};

}  // namespace

uint64_t CountTasks(pid_t group) {
  uint64_t tasks = 0;
  for (const pid_t member : Members(group)) {
    // A folder has two links, and one more for each folder in it.
    struct stat threads {};
    if (stat(absl::StrCat("/proc/", member, "/task").c_str(), &threads) != 0) continue;
    tasks += std::max<uint64_t>(threads.st_nlink, 3) - 2;
  }
  return tasks;
}

bool GroupFiles::HasChanged() const {
  return std::ranges::any_of(open, [](const auto& file) {
    struct stat facts {};
    return stat(file.first.c_str(), &facts) != 0 || facts.st_size != file.second;
  });
}

GroupFiles InspectGroup(pid_t group, const Folders& folders, const std::set<FileId>& exempt) {
  Inspection inspection(folders, exempt);
  for (const pid_t member : Members(group)) {
    inspection.AddProcess(member);
    inspection.files().has_children |= member != group;
  }
  return std::move(inspection.files());
}

// When one end of a pipe closes, the owner of the other is sent a signal of its choice. Unlike
// PR_SET_PDEATHSIG, that reaches children too, and they cannot turn it off.
absl::StatusOr<std::array<Fd, 2>> KillGroupOnClose(pid_t group) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  std::array<Fd, 2> owned = {Fd(ends[0]), Fd(ends[1])};
  for (const int end : ends) {
    if (fcntl(end, F_SETOWN, -group) != 0 || fcntl(end, F_SETSIG, SIGKILL) != 0 ||
        fcntl(end, F_SETFL, O_ASYNC) != 0) {
      return SystemError("cannot tie an executor's processes to its worker");
    }
  }
  return owned;
}

}  // namespace encke::sandbox
