// Queries on Clang's syntax tree.
#pragma once

#include <optional>
#include <vector>

#include "kernels/port/common/ast_util.h"

namespace encke::kernels::to_opencl {

// The children that are evaluated: a default argument is one, and a lambda's body is not.
std::vector<const Stmt*> ChildrenOf(const Stmt& statement);
// The function that a call or a construction runs (its definition if there is one), or else null.
const clang::FunctionDecl* CalleeOf(const Stmt& statement);
// The object of a member call, followed by the arguments.
std::vector<const Expr*> OperandsOf(const clang::CallExpr& call);
// Whether the function is a built-in without a body, which has to be translated by its name.
bool IsIntrinsic(const clang::FunctionDecl& function);
bool CallsIntrinsic(const Expr& expression, llvm::StringRef name);
// The target of an increment, a decrement, or an assignment that runs no user code. Otherwise null.
const Expr* TargetOf(const Stmt& statement);
// The expression inside a mere wrapper node, such as ExprWithCleanups. Null for any other node.
const Expr* Unwrapped(const Expr& expression);
// Strips such wrappers, parentheses, and casts that change nothing in C.
const Expr& Stripped(const Expr& expression);

// For a constant condition, the branch that is taken, which is null if that is a missing else.
std::optional<const Stmt*> KnownBranch(const clang::ASTContext& context,
                                       const clang::IfStmt& statement);

}  // namespace encke::kernels::to_opencl
