// What /proc tells of a confined process and of all that it has started, none of which can leave
// its process group. Private to this folder.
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

// Processes and their threads. A process that has ended counts until it has been waited for.
uint64_t CountTasks(pid_t group);

// What a group holds that a walk of its folders does not show.
struct GroupFiles {
  // Files without a name that it has open: deleted ones, and memory files.
  Usage unnamed;
  // It may hold others whose size Linux does not tell, such as a deleted file that is only mapped.
  bool has_unmeasured = false;
  // It can make a file grow without opening one.
  bool can_write = false;
  bool has_children = false;
  // The files that it has open in its folders or without a name, as paths in /proc, with their
  // sizes.
  std::vector<std::pair<std::string, off_t>> open;

  // Whether one of `open` has another size by now, or has been closed.
  bool HasChanged() const;
};

// It leaves out the files in `exempt`.
GroupFiles InspectGroup(pid_t group, const Folders& folders, const std::set<FileId>& exempt);

// Linux kills the group when these close, as they do however this process ends.
absl::StatusOr<std::array<Fd, 2>> KillGroupOnClose(pid_t group);

}  // namespace encke::sandbox
