// Finds where a warp's lanes pass values through an array with no barrier, as in the tail of a
// reduction. Volatile shared memory needs no search, since every access to it counts.
#pragma once

#include <set>

#include "kernels/port/to_opencl/effects.h"

namespace encke::kernels::to_opencl {

// Returns the array elements that are accessed so. It goes by the shape of the code, since treating
// all of volatile global memory in this way would make locks hang. These count:
// - a volatile array that is written at one index and read at a related one;
// - volatile memory that is reached as `*(a + i)`;
// - any array that takes in a neighbour, as `a[i] += a[i + 16]` does, repeatedly with no barrier.
std::set<const Expr*> FindLaneExchanges(Effects& effects, const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::to_opencl
