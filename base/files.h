// Reads and atomically replaces whole files, and makes private and temporary folders.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fd.h"

namespace encke {

// Refuses a file of more than `max_bytes` without reading the rest.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, uint64_t max_bytes);

// Modes for new files, which the umask narrows.
inline constexpr mode_t kAnyoneMayUse = 0666;
inline constexpr mode_t kOwnerOnly = 0600;

// A new file that takes the place of `path` only on Commit, so that a failure loses nothing.
class PendingFile {
 public:
  static absl::StatusOr<PendingFile> Create(std::filesystem::path path,
                                            mode_t mode = kAnyoneMayUse);
  PendingFile(PendingFile&&) = default;
  ~PendingFile();

  int fd() const { return fd_.get(); }
  absl::Status Commit();
  // Commits, and returns once the content and the name would survive a power failure.
  absl::Status CommitDurably();

 private:
  PendingFile(std::filesystem::path path, std::filesystem::path temporary, Fd fd);

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Fd fd_;
};

// Replaces the file atomically: readers see the old content or the new, never a part.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view content);
// Like WriteFile, but returns only once the file would survive a power failure.
absl::Status WriteFileDurably(const std::filesystem::path& path, absl::string_view content,
                              mode_t mode = kAnyoneMayUse);

// Returns once the folder's entries would survive a power failure.
absl::Status SyncFolder(const std::filesystem::path& path);

// Makes a folder and its parents. A new folder is open to its owner only.
absl::Status MakePrivateFolder(const std::filesystem::path& path);

// A new folder that is removed, with its content, on destruction.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Create(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace encke
