// Questions about the shape of Clang's tree.
#pragma once

#include <optional>
#include <vector>

#include "clang/AST/ExprCXX.h"

namespace encke::kernels::to_opencl {

// What is evaluated as part of a statement. A lambda's body is not, and a default argument is.
std::vector<const clang::Stmt*> Evaluates(const clang::Stmt& statement);
// The function that a call or a construction runs, by its definition if it has one. Else null.
const clang::FunctionDecl* CalleeOf(const clang::Stmt& statement);
// Its object if it has one, and then its arguments.
std::vector<const clang::Expr*> OperandsOf(const clang::CallExpr& call);
// It is in the prelude, and its name alone says what it does.
bool IsPrimitive(const clang::FunctionDecl& function);
// The left side of any assignment that runs no user's code, or what is incremented. Else null.
const clang::Expr* TargetOf(const clang::Stmt& statement);
// What a node that only carries the compiler's notes stands for. Null for any other node.
const clang::Expr* Unwrapped(const clang::Expr& expression);
// Without such nodes, parentheses, and casts that change nothing in C.
const clang::Expr& Bare(const clang::Expr& expression);

// The parts of a for, while or do statement, any of which may be null but the body.
struct Loop {
  // Run once, in order.
  std::vector<const clang::Stmt*> setup;
  const clang::Expr* condition = nullptr;
  const clang::Expr* step = nullptr;
  // The variable of a range-for is declared before the body on each turn.
  const clang::Stmt* variable = nullptr;
  const clang::Stmt* body = nullptr;
  bool tests_last = false;
  bool declares_in_condition = false;
};
std::optional<Loop> LoopOf(const clang::Stmt& statement);

// The branch that an if statement is known to take, which is null if it takes an absent one.
std::optional<const clang::Stmt*> KnownBranch(const clang::ASTContext& context,
                                              const clang::IfStmt& statement);

}  // namespace encke::kernels::to_opencl
