// Queries on Clang's syntax tree that the reader and the ports share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clang/AST/ASTContext.h"

namespace encke::kernels {

// Returns text such as blur.cl:12. Code from a macro gets the line on which the macro is used.
std::string FileAndLine(const clang::ASTContext& context, clang::SourceLocation location);

// The name with its template arguments and its scopes, other than anonymous namespaces.
std::string QualifiedName(const clang::NamedDecl& declaration);

// The variables that a declaration statement declares. Empty for null or any other statement.
std::vector<const clang::VarDecl*> VariablesOf(const clang::Stmt* statement);

// The parts of a for, while or do statement. Only the body is never null.
struct Loop {
  // These run once, in order, before the loop.
  std::vector<const clang::Stmt*> setup;
  const clang::Expr* condition = nullptr;
  const clang::Expr* step = nullptr;
  const clang::Stmt* body = nullptr;
  // The declaration in a condition such as `while (int n = next())`.
  const clang::Stmt* condition_variable = nullptr;
  // The variable of a range-for, which is declared before the body in each iteration.
  const clang::Stmt* range_variable = nullptr;
  bool tests_last = false;
};
std::optional<Loop> LoopOf(const clang::Stmt& statement);

}  // namespace encke::kernels
