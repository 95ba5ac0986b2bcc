// What /proc/self/mountinfo says of a file system.
#pragma once

#include <filesystem>

#include "absl/strings/string_view.h"

namespace encke {

// Whether an fcntl lock on a file in `folder` (a canonical path) is known to exclude every host
// that can reach the file, judging by the text of /proc/self/mountinfo. That holds on a local disk,
// and on NFS unless locking is turned off.
bool LocksReachAllHosts(absl::string_view mountinfo, const std::filesystem::path& folder);

}  // namespace encke
