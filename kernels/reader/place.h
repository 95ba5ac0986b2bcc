// Where something stands in the user's files.
#pragma once

#include <string>

#include "clang/AST/ASTContext.h"

namespace encke::kernels {

// As blur.cl:12. For what a macro expands to, the line on which the macro is used.
std::string PlaceOf(const clang::ASTContext& context, clang::SourceLocation location);

}  // namespace encke::kernels
