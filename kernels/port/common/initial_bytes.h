// The bytes with which a variable in device memory starts.
#pragma once

#include <optional>
#include <string>

#include "clang/AST/Decl.h"

namespace encke::kernels {

// Any zeros at the end are left out. Unset if they hold an address, or are not a constant.
std::optional<std::string> InitialBytes(const clang::VarDecl& variable);

}  // namespace encke::kernels
