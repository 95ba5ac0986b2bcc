// Confines the process that compiles, parses or runs a user's code, and all that it starts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace encke::sandbox {

// Files, or folders with all their contents. Paths that do not exist are skipped.
struct Paths {
  std::vector<std::string> readable;
  std::vector<std::string> writable;
};

// Permanently removes the process's privileges and its access to the network, other processes and
// all other files, as far as this Linux can (see Examine). The process must have one thread.
absl::Status Confine(const Paths& paths);

// Each is OK if a confined child really was denied that access, and otherwise gives the remedy.
struct Findings {
  absl::Status files;
  absl::Status network;
  absl::Status processes;
  // 0 without Landlock.
  int landlock_version = 0;
};
// Tests the sandbox in a forked child. The process must have one thread.
Findings Examine();

}  // namespace encke::sandbox
