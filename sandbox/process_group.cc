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

// Bounds the descriptors and mappings examined, so that a group cannot make an inspection slow.
constexpr int kMaxInspected = 100'000;

// Scans all of /proc instead of following parents, since an orphan is no longer a descendant.
std::vector<pid_t> Members(pid_t group) {
  std::vector<pid_t> members;
  FolderReader processes("/proc");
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
      // /proc/PID/maps escapes newlines.
      prefixes_.push_back(absl::StrReplaceAll(root.string() + "/", {{"\n", "\\012"}}));
      if (struct stat info{}; stat(root.c_str(), &info) == 0) disks_.insert(info.st_dev);
    }
  }

  // Threads share their descriptors and mappings, so any one will do, unless it has exited.
  void AddProcess(pid_t id) {
    const std::string tasks = absl::StrCat("/proc/", id, "/task/");
    FolderReader threads(tasks.c_str());
    while (const char* thread = threads.Next()) {
      std::ifstream maps(tasks + thread + "/maps");
      if (!maps && errno == EACCES) return AssumeWorst();
      if (maps.peek() == EOF) continue;
      AddDescriptors(tasks + thread + "/fd/");
      return AddMappings(maps);
    }
  }

  GroupFiles& files() { return files_; }

 private:
  void AssumeWorst() { files_.has_unmeasured = files_.can_write = true; }

  void AddDescriptors(const std::string& folder) {
    FolderReader descriptors(folder.c_str());
    while (const char* name = descriptors.Next()) {
      if (++inspected_ > kMaxInspected) return AssumeWorst();
      struct stat info {};
      if (fstatat(descriptors.fd(), name, &info, 0) != 0) continue;
      const bool unnamed = info.st_nlink == 0 && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
      if (!unnamed && !(S_ISREG(info.st_mode) && disks_.contains(info.st_dev))) continue;
      if (!seen_.emplace(info.st_dev, info.st_ino).second) continue;
      if (unnamed) files_.unnamed.Add(info);
      // The link's own mode tells how the file was opened.
      struct stat link {};
      fstatat(descriptors.fd(), name, &link, AT_SYMLINK_NOFOLLOW);
      if ((link.st_mode & S_IWUSR) == 0) continue;
      files_.can_write = true;
      files_.open.emplace_back(folder + name, info.st_size);
    }
  }

  // A line reads: ADDRESSES rwxs OFFSET DEVICE INODE PATH (deleted)
  void AddMappings(std::istream& maps) {
    for (std::string line; std::getline(maps, line);) {
      if (++inspected_ > kMaxInspected) return AssumeWorst();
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
    struct stat info {};
    return stat(file.first.c_str(), &info) != 0 || info.st_size != file.second;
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

// With O_ASYNC, closing one end of a pipe sends a chosen signal to the owner of the other end.
// Unlike PR_SET_PDEATHSIG, that reaches children too, and they cannot turn it off.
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
