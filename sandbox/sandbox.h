// Confines the process that compiles, parses or runs a user's code, and all that it starts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace encke::sandbox {

// Files, or folders with all that is in them. Those that do not exist are passed over.
struct Paths {
  std::vector<std::string> readable;
  std::vector<std::string> writable;
};

// Takes away for good the process's privileges, the network, other processes, and all other files.
// It does what this kernel can: Examine tells what that is. For a process with one thread.
absl::Status Confine(const Paths& paths);

// What a confined child really failed to do. Each is OK, or says what to do about it.
struct Findings {
  absl::Status files;
  absl::Status network;
  absl::Status processes;
  // 0 without Landlock.
  int landlock_version = 0;
};
// It forks, so it too is for a process with one thread.
Findings Examine();

}  // namespace encke::sandbox
