// Measures and empties the folders in which a confined process may write. Their content is
// untrusted, and may change at any time.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <vector>

namespace encke::sandbox {

struct Usage {
  uint64_t bytes = 0;
  // Folders count too.
  uint64_t files = 0;

  // A file counts with its holes, which a mapping can fill without a system call.
  void Add(const struct stat& file);
  bool Exceeds(const Usage& bound) const { return bytes > bound.bytes || files > bound.files; }
};

struct Folders {
  // Canonical paths, none inside another.
  std::vector<std::filesystem::path> roots;
  // Subfolders of the roots that are emptied but never removed, since a process may need them.
  std::vector<std::filesystem::path> kept;
};

// Folders that are nested deeper than this count as too many files.
inline constexpr int kMaxFolderDepth = 64;

// Stops counting once it is past `max_files`.
Usage MeasureFolders(const Folders& folders, uint64_t max_files);

// What an ordinary user can still write on the file system of each root.
std::vector<Usage> FreeSpace(const Folders& folders);

// Returns `limit`, or less on a disk that is filling up: half the sum of `used` and the free space.
Usage Allowance(const Usage& limit, const Usage& used, const std::vector<Usage>& free);

// Whether TrimFolders would remove anything.
bool NeedsTrimming(const Usage& used, const Usage& allowance);

// If the folders take over half of their allowance, removes the least recently used files until
// they take a quarter.
void TrimFolders(const Folders& folders, const Usage& limit);

void EmptyFolders(const Folders& folders);

}  // namespace encke::sandbox
