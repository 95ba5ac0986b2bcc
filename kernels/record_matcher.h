// Compares the numbers and names in a NumPy type with the members of a parameter's element.
#pragma once

#include "absl/status/status.h"
#include "base/numpy_types.h"
#include "kernels/members.h"

namespace encke::kernels {

// Treats the data as an endless array of `type`, with `wanted` laid over its start. They match if
//  - each member covers numbers of its own type, or raw bytes in a named field;
//  - each union covers the numbers of one of its members; and
//  - each field that has a member's name is at that member's offset. Other names are ignored.
// The error describes the first mismatch, and suggests no remedy.
absl::Status MatchRecords(const MemberView& wanted, numpy::ElementType type);

}  // namespace encke::kernels
