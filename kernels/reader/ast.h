// Formats source locations for messages.
#pragma once

#include <string>

#include "clang/AST/ASTContext.h"

namespace encke::kernels {

// Returns text such as blur.cl:12. Code from a macro gets the line on which the macro is used.
std::string FileAndLine(const clang::ASTContext& context, clang::SourceLocation location);

}  // namespace encke::kernels
