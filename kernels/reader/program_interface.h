// Describes all the kernels of an OpenCL program, as a runtime's queries would.
#pragma once

#include <optional>

#include "clang/AST/ASTContext.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// The tree must have no errors. Unset if a kernel uses something that is not defined, unless the
// target is one that may.
std::optional<v1::ProgramInterface> InterfaceOf(clang::ASTContext& context, v1::Target target);

}  // namespace encke::kernels
