// Which pointers a kernel may write through.
#pragma once

#include <unordered_set>

#include "kernels/reader/reach.h"

namespace encke::kernels {

// The pointer and reference variables, parameters included, that may lead to a write. A pointer is
// followed through local variables and calls. Any use that is not known to be a read counts as a
// write, and const counts for nothing, since a cast removes it.
std::unordered_set<const clang::Decl*> WritingPointers(const Reach& reach);

}  // namespace encke::kernels
