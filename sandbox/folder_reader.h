// Lists the names in a folder. Private to this folder.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <string_view>

#include "base/unique_handle.h"

namespace encke::sandbox {

// Unlike std::filesystem, it opens a path relative to a descriptor, and so works at any depth.
class FolderReader {
 public:
  explicit FolderReader(const char* path, int parent = AT_FDCWD) {
    const int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return;
    folder_.reset(fdopendir(fd));
    if (!folder_) close(fd);
  }

  explicit operator bool() const { return folder_ != nullptr; }
  int fd() const { return dirfd(folder_.get()); }

  // Null at the end, or if the folder could not be opened.
  const char* Next() {
    while (const dirent* entry = folder_ ? readdir(folder_.get()) : nullptr) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") return entry->d_name;
    }
    return nullptr;
  }

 private:
  UniqueHandle<DIR, closedir> folder_{nullptr};
};

}  // namespace encke::sandbox
