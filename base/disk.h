// Tells a full disk from other failures.
#pragma once

#include <filesystem>

#include "absl/status/status.h"

namespace encke {

// RESOURCE_EXHAUSTED, reading "the disk of FOLDER is full" and the remedy.
absl::Status DiskIsFull(const std::filesystem::path& folder);

// DiskIsFull if the folder's file system reports under 4 MiB free, or no inode. A folder that
// cannot be examined passes.
absl::Status CheckDiskRoom(const std::filesystem::path& folder);

// The same, but it tries to take that room. So it is slower, and also sees quotas.
absl::Status ProbeDiskRoom(const std::filesystem::path& folder);

// Whether a message has the words of DiskIsFull, ENOSPC or EDQUOT. Only the words are left of an
// error that comes from another process.
bool MentionsFullDisk(absl::string_view message);

}  // namespace encke
