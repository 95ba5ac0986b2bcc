// What code asks of a device and of its launch.
#pragma once

#include <set>
#include <string>

#include "absl/strings/string_view.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {

// The capabilities that the code uses. CausesOf also says why.
std::set<std::string> NeedsOf(const Reach& reach);

// Whether the code can tell how its work-items are grouped, other than by local memory.
bool SeesGroups(const Reach& reach);

// Whether a built-in function, variable or qualifier of this name has to do with groups.
bool IsGroupWord(absl::string_view word);

}  // namespace encke::kernels
