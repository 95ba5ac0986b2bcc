// What code asks of a device and of its launch.
#pragma once

#include <set>
#include <string>

#include "absl/strings/string_view.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {

// Which of fp64, fp16, images and int64_atomics the code uses.
std::set<std::string> NeedsOf(const Reach& reach);

// Whether the code can tell how its work-items are grouped, other than by local memory.
bool SeesGroups(const Reach& reach);

// Whether a built-in function, variable or qualifier of this name has to do with groups.
bool IsGroupWord(absl::string_view word);

}  // namespace encke::kernels
