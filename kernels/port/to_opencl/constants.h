// Evaluates and prints compile-time constants.
#pragma once

#include <optional>
#include <string>

#include "kernels/port/common/ast_util.h"
#include "kernels/port/to_opencl/code.h"
#include "kernels/port/to_opencl/type_printer.h"

namespace encke::kernels::to_opencl {

// Returns the value of a numeric expression, if it is constant and has no side effects.
std::optional<clang::APValue> Evaluated(const clang::ASTContext& context, const Expr& expression);

Code Literal(TypePrinter& types, const clang::APValue& number, QualType type, bool hex = false);

std::string Quoted(llvm::StringRef bytes);

// Returns the initialiser of a variable in constant memory.
std::string TableInitialiser(Diagnostics& diag, TypePrinter& types, const clang::VarDecl& variable);

}  // namespace encke::kernels::to_opencl
