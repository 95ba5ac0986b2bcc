// Which pointers a kernel may write through.
#pragma once

#include <unordered_set>

#include "kernels/reader/reach.h"

namespace encke::kernels {

// Returns the pointer and reference variables, parameters included, that may be written through. A
// pointer is followed through local variables and calls. Any use that is not known to be a read
// counts as a write, and const is ignored, since a cast can remove it. Also returns the first
// declaration of each variable with global storage that may itself be written.
std::unordered_set<const clang::Decl*> WrittenPointers(const ReachableCode& reach);

}  // namespace encke::kernels
