#include "sandbox/folders.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <functional>

#include "absl/time/time.h"
#include "base/ids.h"
#include "base/units.h"
#include "sandbox/folder_reader.h"

namespace encke::sandbox {
namespace {

// Enough for a build, however full the disk is.
constexpr Usage kMinAllowance = {32 * kMiB, 512};
// Each pass removes kMaxFolderDepth levels. The next trim goes on with what is left.
constexpr int kMaxEmptyingPasses = 4096;

struct Entry {
  int root;
  int parent;
  const char* name;
  int depth;
  struct stat info;

  bool is_folder() const { return S_ISDIR(info.st_mode); }
  // The walk does not descend into such a folder.
  bool is_too_deep() const { return is_folder() && depth == kMaxFolderDepth; }
  absl::Time last_used() const {
    return std::max(absl::TimeFromTimespec(info.st_atim), absl::TimeFromTimespec(info.st_mtim));
  }
};

// Returns whether to continue the walk.
using Visitor = std::function<bool(const Entry&)>;

bool WalkFolder(int root, FolderReader& folder, int depth, const Visitor& visit) {
  while (const char* name = folder.Next()) {
    Entry entry{.root = root, .parent = folder.fd(), .name = name, .depth = depth};
    if (fstatat(folder.fd(), name, &entry.info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    // A folder can be made with a mode that lets its owner add files but not list them.
    if (entry.is_folder() && (entry.info.st_mode & S_IRWXU) != S_IRWXU) {
      fchmodat(folder.fd(), name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    }
    if (entry.is_folder() && !entry.is_too_deep()) {
      FolderReader inner(name, folder.fd());
      if (!WalkFolder(root, inner, depth + 1, visit)) return false;
    }
    if (!visit(entry)) return false;
  }
  return true;
}

// Visits each folder after its contents.
void Walk(const Folders& folders, const Visitor& visit) {
  for (const std::filesystem::path& path : folders.roots) {
    FolderReader root(path.c_str());
    if (root && !WalkFolder(root.fd(), root, 1, visit)) return;
  }
}

// Removes a folder only if it is empty and not one of `folders.kept`.
void Remove(const Folders& folders, const Entry& entry) {
  const auto is_entry = [&](const std::filesystem::path& path) {
    return entry.depth == 1 && path.filename() == entry.name;
  };
  if (entry.is_folder() && std::ranges::any_of(folders.kept, is_entry)) return;
  unlinkat(entry.parent, entry.name, entry.is_folder() ? AT_REMOVEDIR : 0);
}

// Returns the last use of the newest entry that does not fit in `room`, filled newest first.
absl::Time TrimmingCutoff(const Folders& folders, const Usage& room, uint64_t max_files) {
  std::vector<std::pair<absl::Time, uint64_t>> entries;
  Walk(folders, [&](const Entry& entry) {
    Usage own;
    own.Add(entry.info);
    entries.emplace_back(entry.last_used(), own.bytes);
    return entries.size() <= max_files;
  });
  std::ranges::sort(entries, std::greater());
  Usage newer;
  for (const auto& [used, bytes] : entries) {
    newer = {newer.bytes + bytes, newer.files + 1};
    if (newer.Exceeds(room)) return used;
  }
  return absl::InfinitePast();
}

}  // namespace

void Usage::Add(const struct stat& file) {
  constexpr uint64_t kBlockBytes = 512;
  const uint64_t size = std::max<uint64_t>(file.st_size, file.st_blocks * kBlockBytes);
  bytes = std::min<uint64_t>(bytes + size, INT64_MAX);
  ++files;
}

Usage MeasureFolders(const Folders& folders, uint64_t max_files) {
  Usage usage;
  Walk(folders, [&](const Entry& entry) {
    usage.Add(entry.info);
    if (entry.is_too_deep()) usage.files = max_files + 1;
    return usage.files <= max_files;
  });
  return usage;
}

std::vector<Usage> FreeSpace(const Folders& folders) {
  std::vector<Usage> free;
  for (const std::filesystem::path& root : folders.roots) {
    // Some file systems report no size, or no number of files.
    Usage& room = free.emplace_back(Usage{INT64_MAX, INT64_MAX});
    struct statvfs disk {};
    if (statvfs(root.c_str(), &disk) != 0) continue;
    if (disk.f_blocks > 0) room.bytes = std::min(room.bytes, disk.f_bavail * disk.f_frsize);
    if (disk.f_files > 0) room.files = std::min(room.files, disk.f_favail);
  }
  return free;
}

Usage Allowance(const Usage& limit, const Usage& used, const std::vector<Usage>& free) {
  Usage allowance = limit;
  for (const Usage& room : free) {
    for (const auto amount : {&Usage::bytes, &Usage::files}) {
      const uint64_t half = used.*amount / 2 + room.*amount / 2;
      allowance.*amount = std::min(allowance.*amount, std::max(half, kMinAllowance.*amount));
    }
  }
  return allowance;
}

bool NeedsTrimming(const Usage& used, const Usage& allowance) {
  return used.Exceeds({allowance.bytes / 2, allowance.files / 2});
}

void TrimFolders(const Folders& folders, const Usage& limit) {
  const Usage used = MeasureFolders(folders, limit.files);
  const Usage allowance = Allowance(limit, used, FreeSpace(folders));
  if (!NeedsTrimming(used, allowance)) return;
  if (used.files <= limit.files) {
    const absl::Time cutoff =
        TrimmingCutoff(folders, {allowance.bytes / 4, allowance.files / 4}, limit.files);
    Walk(folders, [&](const Entry& entry) {
      if (entry.last_used() <= cutoff) Remove(folders, entry);
      return true;
    });
    // Old folders remain if they hold newer files, and may still be too many.
    if (!NeedsTrimming(MeasureFolders(folders, limit.files), allowance)) return;
  }
  EmptyFolders(folders);
}

void EmptyFolders(const Folders& folders) {
  bool moved = true;
  for (int pass = 0; moved && pass < kMaxEmptyingPasses; ++pass) {
    moved = false;
    Walk(folders, [&](const Entry& entry) {
      if (entry.is_too_deep()) {
        // Move it up to the root, where the next pass reaches it.
        moved |= renameat(entry.parent, entry.name, entry.root, RandomId().c_str()) == 0;
      } else {
        Remove(folders, entry);
      }
      return true;
    });
  }
}

}  // namespace encke::sandbox
