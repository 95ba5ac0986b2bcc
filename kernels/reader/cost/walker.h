// Counts a kernel's operations and memory traffic by executing its code once, with symbolic values.
#pragma once

#include "clang/AST/Decl.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels::cost {

// `kernel` must be a definition with valid parameters. Its body may have errors.
v1::Cost CostOf(const clang::FunctionDecl& kernel);

}  // namespace encke::kernels::cost
