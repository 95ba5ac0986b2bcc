// What /proc/self/mountinfo says of a file system.
#pragma once

#include <filesystem>

#include "absl/strings/string_view.h"

namespace encke {

// Whether a lock by fcntl, on a file in the folder with this canonical path, is known to hold
// against every host that can reach the file. It does on a local disk, and on NFS unless that is
// turned off.
bool LocksReachAllHosts(absl::string_view mountinfo, const std::filesystem::path& folder);

}  // namespace encke
