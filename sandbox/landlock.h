// Landlock. Private to this folder.
#pragma once

#include "sandbox/sandbox.h"

namespace encke::sandbox {

// 0 if the kernel has none.
int LandlockVersion();

// Does nothing without Landlock's version 2, before which no file could move between folders.
absl::Status RestrictFiles(const Paths& paths);

}  // namespace encke::sandbox
