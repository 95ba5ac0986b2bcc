#include "base/disk.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "base/units.h"

namespace encke {
namespace {

constexpr absl::string_view kFullDiskWords = " is full; free some space on it";

// Enough for a kernel's build, or a commit of the tuple store.
uint64_t LeastFreeBytes(const struct statvfs& disk) {
  return std::min<uint64_t>(4 * kMiB, disk.f_blocks * disk.f_frsize / 4);
}

}  // namespace

absl::Status DiskIsFull(const std::filesystem::path& folder) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", folder.string(), kFullDiskWords));
}

absl::Status CheckDiskRoom(const std::filesystem::path& folder) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0) return absl::OkStatus();
  // Some file systems report no size, or no number of inodes.
  const bool full = disk.f_bavail * disk.f_frsize < LeastFreeBytes(disk) ||
                    (disk.f_files > 0 && disk.f_favail == 0);
  return full ? DiskIsFull(folder) : absl::OkStatus();
}

absl::Status ProbeDiskRoom(const std::filesystem::path& folder) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0) return absl::OkStatus();
  const Fd file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  if (file && fallocate(file.get(), 0, 0, static_cast<off_t>(LeastFreeBytes(disk))) == 0) {
    return absl::OkStatus();
  }
  // Any other error means that the file system lacks O_TMPFILE or fallocate.
  return errno == ENOSPC || errno == EDQUOT ? DiskIsFull(folder) : CheckDiskRoom(folder);
}

bool MentionsFullDisk(absl::string_view message) {
  return absl::StrContains(message, kFullDiskWords) ||
         absl::StrContains(message, "No space left on device") ||
         absl::StrContains(message, "Disk quota exceeded");
}

}  // namespace encke
