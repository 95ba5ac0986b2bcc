// Recognises threadIdx, blockIdx, blockDim and gridDim.
#pragma once

#include <optional>

#include "kernels/port/common/ast_util.h"

namespace encke::kernels::to_opencl {

// Returns the declaration if the lvalue is one of them.
const clang::ValueDecl* LaunchVariable(const Expr& lvalue);

// Such as blockIdx.y.
struct LaunchPart {
  std::string variable;
  unsigned axis;

  bool operator==(const LaunchPart&) const = default;
};
// It may be read, and widened.
std::optional<LaunchPart> LaunchPartOf(const Expr& expression);

// Returns the axis of `blockIdx.x * blockDim.x + threadIdx.x`, in any order.
std::optional<unsigned> GlobalIndexAxis(const Expr& expression);

}  // namespace encke::kernels::to_opencl
