// Inspects, through /proc, a confined process and its descendants, none of which can leave its
// process group. Private to this folder.
#pragma once

#include <sys/types.h>

#include <array>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/folders.h"

namespace encke::sandbox {

using FileId = std::pair<dev_t, ino_t>;

// Counts processes and their threads. A process that has exited counts until it is reaped.
uint64_t CountTasks(pid_t group);

// What a group holds that a walk of its folders does not show.
struct GroupFiles {
  // The open files that have no name: deleted files and memory files.
  Usage unnamed;
  // The group may hold files whose size Linux does not report, such as a deleted, mapped file.
  bool has_unmeasured = false;
  // The group can make a file grow without opening one.
  bool can_write = false;
  bool has_children = false;
  // The /proc path and size of each file open for writing that is unnamed or on the folders' disks.
  std::vector<std::pair<std::string, off_t>> open;

  // Whether one of `open` has another size by now, or has been closed.
  bool HasChanged() const;
};

GroupFiles InspectGroup(pid_t group, const Folders& folders, const std::set<FileId>& exempt);

// Linux kills the group when the returned descriptors close, even if this process crashes.
absl::StatusOr<std::array<Fd, 2>> KillGroupOnClose(pid_t group);

}  // namespace encke::sandbox
