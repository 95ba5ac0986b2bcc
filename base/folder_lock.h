// Gives one process exclusive use of a folder, even if several hosts share the folder.
#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke {

// The lock has three parts:
//  - flock on the folder itself, which excludes only processes on this host;
//  - an fcntl lock on the file `lock` in the folder, which NFS passes to its server;
//  - the file `holder`, which names the process. If a mount has no locks, or only local ones, this
//    file alone keeps other hosts out, so after a crash only the same host may replace it.
class FolderLock {
 public:
  // Makes the folder if it is missing. If it is locked, FAILED_PRECONDITION names the holder.
  static absl::StatusOr<FolderLock> Acquire(const std::filesystem::path& path);
  FolderLock(FolderLock&&) = default;
  ~FolderLock();

 private:
  FolderLock(Fd folder, Fd file) : folder_(std::move(folder)), file_(std::move(file)) {}

  Fd folder_;
  Fd file_;
};

// Whether an fcntl lock on a file in `folder` (a canonical path) is known to exclude every host
// that can reach the file, judging by the text of /proc/self/mountinfo. That holds on a local disk,
// and on NFS unless locking is turned off.
bool LocksReachAllHosts(absl::string_view mountinfo, const std::filesystem::path& folder);

}  // namespace encke
