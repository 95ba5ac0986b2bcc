#include "kernels/port/to_opencl/syntax.h"

#include "kernels/port/to_opencl/constants.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::to_opencl {

std::vector<const Stmt*> ChildrenOf(const Stmt& statement) {
  std::vector<const Stmt*> children;
  const auto* expression = dyn_cast<Expr>(&statement);
  if (const auto* lambda = dyn_cast<clang::LambdaExpr>(&statement)) {
    children.assign(lambda->capture_init_begin(), lambda->capture_init_end());
  } else if (expression != nullptr && Unwrapped(*expression) != nullptr) {
    children = {Unwrapped(*expression)};
  } else if (!isa<clang::UnaryExprOrTypeTraitExpr, clang::CXXNoexceptExpr>(statement)) {
    children.assign(statement.child_begin(), statement.child_end());
  }
  if (const auto* list = dyn_cast<clang::InitListExpr>(&statement)) {
    children.push_back(list->getArrayFiller());
  }
  std::erase(children, nullptr);
  return children;
}

const clang::FunctionDecl* CalleeOf(const Stmt& statement) {
  const clang::FunctionDecl* callee = nullptr;
  if (const auto* call = dyn_cast<clang::CallExpr>(&statement)) {
    callee = call->getDirectCallee();
  } else if (const auto* construction = dyn_cast<clang::CXXConstructExpr>(&statement)) {
    callee = construction->getConstructor();
  }
  return callee != nullptr && callee->getDefinition() != nullptr ? callee->getDefinition() : callee;
}

std::vector<const Expr*> OperandsOf(const clang::CallExpr& call) {
  std::vector<const Expr*> operands(call.arg_begin(), call.arg_end());
  if (const auto* member = dyn_cast<clang::CXXMemberCallExpr>(&call)) {
    operands.insert(operands.begin(), member->getImplicitObjectArgument());
  }
  return operands;
}

bool IsIntrinsic(const clang::FunctionDecl& function) {
  return !function.hasBody() && IsBuiltIn(function);
}

bool CallsIntrinsic(const Expr& expression, llvm::StringRef name) {
  const clang::FunctionDecl* callee = CalleeOf(expression);
  return callee != nullptr && IsIntrinsic(*callee) && callee->getNameAsString() == name;
}

const Expr* TargetOf(const Stmt& statement) {
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(&statement)) {
    return binary->isAssignmentOp() ? binary->getLHS() : nullptr;
  }
  if (const auto* unary = dyn_cast<clang::UnaryOperator>(&statement)) {
    return unary->isIncrementDecrementOp() ? unary->getSubExpr() : nullptr;
  }
  const auto* call = dyn_cast<clang::CallExpr>(&statement);
  const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr;
  const bool copies = callee != nullptr && callee->isTrivial() &&
                      callee->getOverloadedOperator() == clang::OO_Equal;
  return copies ? OperandsOf(*call)[0] : nullptr;
}

const Expr* Unwrapped(const Expr& expression) {
  switch (expression.getStmtClass()) {
    case clang::Stmt::ExprWithCleanupsClass:
    case clang::Stmt::ConstantExprClass:
      return llvm::cast<clang::FullExpr>(expression).getSubExpr();
    case clang::Stmt::CXXBindTemporaryExprClass:
      return llvm::cast<clang::CXXBindTemporaryExpr>(expression).getSubExpr();
    case clang::Stmt::CXXDefaultArgExprClass:
      return llvm::cast<clang::CXXDefaultArgExpr>(expression).getExpr();
    case clang::Stmt::CXXDefaultInitExprClass:
      return llvm::cast<clang::CXXDefaultInitExpr>(expression).getExpr();
    case clang::Stmt::SubstNonTypeTemplateParmExprClass:
      return llvm::cast<clang::SubstNonTypeTemplateParmExpr>(expression).getReplacement();
    case clang::Stmt::InitListExprClass: {
      const auto& list = llvm::cast<clang::InitListExpr>(expression);
      const bool single = list.getNumInits() == 1 && list.getInit(0) != nullptr;
      const bool wraps =
          single && list.isSemanticForm() && (list.isTransparent() || list.isStringLiteralInit());
      return wraps ? list.getInit(0) : nullptr;
    }
    default:
      return nullptr;
  }
}

const Expr& Stripped(const Expr& expression) {
  if (const Expr* inner = Unwrapped(expression)) return Stripped(*inner);
  if (const auto* parenthesised = dyn_cast<clang::ParenExpr>(&expression)) {
    return Stripped(*parenthesised->getSubExpr());
  }
  const auto* cast = dyn_cast<clang::CastExpr>(&expression);
  if (cast == nullptr) return expression;
  const bool no_op = cast->getCastKind() == clang::CK_ConstructorConversion ||
                     cast->getCastKind() == clang::CK_UserDefinedConversion ||
                     (cast->getCastKind() == clang::CK_NoOp && !cast->getType()->isPointerType() &&
                      !cast->getType().isVolatileQualified() &&
                      !(cast->isGLValue() && isa<clang::ExplicitCastExpr>(cast)));
  return no_op ? Stripped(*cast->getSubExpr()) : expression;
}

std::optional<const Stmt*> KnownBranch(const clang::ASTContext& context,
                                       const clang::IfStmt& statement) {
  const std::optional<clang::APValue> value = Evaluated(context, *statement.getCond());
  if (!value || !value->isInt() || ContainsJumpTarget(&statement)) return std::nullopt;
  return value->getInt().getBoolValue() ? statement.getThen() : statement.getElse();
}

}  // namespace encke::kernels::to_opencl
