// Restricts a process's access to files, with Landlock. Private to this folder.
#pragma once

#include "sandbox/sandbox.h"

namespace encke::sandbox {

// Returns 0 if Linux has no Landlock.
int LandlockVersion();

// Does nothing before Landlock version 2, because version 1 forbids moving files between folders.
absl::Status RestrictFiles(const Paths& paths);

}  // namespace encke::sandbox
