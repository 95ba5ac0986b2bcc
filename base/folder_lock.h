// Gives a folder to one process, even if several hosts share it.
#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace encke {

// Three things hold the folder:
//  - flock on the folder itself, which Linux keeps to this host;
//  - fcntl's lock on the file `lock` in it, which NFS passes to its server;
//  - the file `holder`, which names the process. Where a mount keeps locks to each host, or has
//  none,
//    only that file keeps other hosts out, so after a crash only the same host may replace it.
class FolderLock {
 public:
  // Makes the folder if need be. If it is held, FAILED_PRECONDITION says by whom.
  static absl::StatusOr<FolderLock> Acquire(const std::filesystem::path& path);
  FolderLock(FolderLock&&) = default;
  ~FolderLock();

 private:
  FolderLock(Fd folder, Fd file) : folder_(std::move(folder)), file_(std::move(file)) {}

  Fd folder_;
  Fd file_;
};

}  // namespace encke
