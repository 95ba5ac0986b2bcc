// Compares the numbers and names in a NumPy type with the members of a parameter's element.
#pragma once

#include "absl/status/status.h"
#include "base/numpy_types.h"
#include "kernels/members.h"

namespace encke::kernels {

// The data is items of `type` without end, of which `wanted` is the start. It fits if
//  - under each member lie numbers of that member's type, or raw bytes in a named field;
//  - under a union lie those of one of its members; and
//  - each field that has a member's name lies where that member does. Other names mean nothing.
// The error tells the first place that does not fit, and no remedy.
absl::Status MatchRecords(const MemberView& wanted, numpy::ElementType type);

}  // namespace encke::kernels
