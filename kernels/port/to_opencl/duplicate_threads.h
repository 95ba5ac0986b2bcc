// A kernel that never looks at threadIdx.y may still be launched with a block that has rows, as
// some well-known benchmarks are. Each row then does the same as the first. On a GPU they do it at
// the same time, so `x[i] += 1` adds 1, while a CPU runs one after another and adds the number of
// rows.
#pragma once

#include <string>

#include "kernels/port/to_opencl/effects.h"

namespace encke::kernels::to_opencl {

// Returns a statement that ends such threads, which is as if they had run in lockstep with the one
// that stays. Empty if the kernel could tell, as with an atomic operation.
std::string EndDuplicateThreads(Effects& effects, const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::to_opencl
