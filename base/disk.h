// Tells a full disk from other failures.
#pragma once

#include <filesystem>

#include "absl/status/status.h"

namespace encke {

// RESOURCE_EXHAUSTED, reading "the disk of FOLDER is full" and the remedy.
absl::Status DiskIsFull(const std::filesystem::path& folder);

// Returns DiskIsFull if the folder's file system reports under 4 MiB free, or no free inode.
// Returns OK if the folder cannot be examined.
absl::Status CheckDiskRoom(const std::filesystem::path& folder);

// Like CheckDiskRoom, but really allocates the space, which is slower and also detects quotas.
absl::Status ProbeDiskRoom(const std::filesystem::path& folder);

// Whether a message contains the text of DiskIsFull, ENOSPC or EDQUOT. An error that comes from
// another process can be recognized only by its text.
bool MentionsFullDisk(absl::string_view message);

}  // namespace encke
