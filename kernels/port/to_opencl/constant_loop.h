// Recognises a loop whose rounds the source fixes, such as one over a warp's shuffle distances.
#pragma once

#include "kernels/port/to_opencl/effects.h"
#include "kernels/reader/ast.h"

namespace encke::kernels::to_opencl {

// Whether the loop's head alone counts a few rounds, from constants. Any thread can then run the
// head, even one that is not live.
bool IsConstantLoop(const clang::ASTContext& context, Effects& effects, const Loop& loop);

}  // namespace encke::kernels::to_opencl
