// Refuses dangerous system calls, with a seccomp filter. Private to this folder.
#pragma once

#include "absl/status/status.h"

namespace encke::sandbox {

// Does nothing if the kernel has no seccomp filters.
absl::Status RestrictSystemCalls();

}  // namespace encke::sandbox
