// Values that are known before the kernel runs.
#pragma once

#include <optional>
#include <string>

#include "clang/AST/APValue.h"
#include "kernels/port/to_opencl/code.h"
#include "kernels/port/to_opencl/type_printer.h"

namespace encke::kernels::to_opencl {

// The value of a number that Clang can work out, if evaluating it has no effect.
std::optional<clang::APValue> Evaluated(const clang::ASTContext& context,
                                        const clang::Expr& expression);

// As short as it can be written without changing its value.
std::string Digits(const llvm::APFloat& number);

Code Literal(Types& types, const clang::APValue& number, clang::QualType type, bool hex = false);

std::string Quoted(llvm::StringRef bytes);

// For a variable in constant memory.
std::string TableInitialiser(Site& site, Types& types, const clang::VarDecl& variable);

}  // namespace encke::kernels::to_opencl
