#include "kernels/reader/writes.h"

#include <algorithm>
#include <unordered_map>

#include "clang/AST/ExprCXX.h"

namespace encke::kernels {
namespace {

// How an expression relates to the buffer that is being traced.
enum class Role {
  // A variable that holds a pointer into the buffer.
  kVariable,
  kPointer,
  // An lvalue inside the buffer.
  kLvalue,
  // The use ends here: it is a read, or it passes to a variable that is traced separately.
  kDone,
  kWrite,
};

Role RoleAfter(const clang::CastExpr& cast, Role role) {
  switch (cast.getCastKind()) {
    case clang::CK_LValueToRValue:
      return role == Role::kVariable ? Role::kPointer : Role::kDone;
    case clang::CK_ArrayToPointerDecay:
      return Role::kPointer;
    case clang::CK_PointerToBoolean:
    case clang::CK_ToVoid:
      return Role::kDone;
    case clang::CK_NoOp:
    case clang::CK_BitCast:
    case clang::CK_LValueBitCast:
    case clang::CK_AddressSpaceConversion:
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase:
      return role != Role::kVariable || cast.getType()->isPointerType() ? role : Role::kWrite;
    default:
      return Role::kWrite;
  }
}

// An assignment, ++ or -- yields the variable in C++, and its value in C.
Role VariableOrValue(const clang::Expr& result) {
  return result.isGLValue() ? Role::kVariable : Role::kPointer;
}

Role RoleAfter(const clang::UnaryOperator& operation, Role role) {
  const clang::UnaryOperatorKind kind = operation.getOpcode();
  if (role == Role::kVariable && operation.isIncrementDecrementOp()) {
    return VariableOrValue(operation);
  }
  if (role == Role::kPointer && kind == clang::UO_Deref) return Role::kLvalue;
  if (role == Role::kPointer && kind == clang::UO_LNot) return Role::kDone;
  if (role == Role::kLvalue && kind == clang::UO_AddrOf) return Role::kPointer;
  return Role::kWrite;
}

bool CanHold(clang::QualType type, Role role) {
  return role == Role::kPointer ? type->isPointerType()
                                : role == Role::kLvalue && type->isReferenceType();
}

bool ReturnsAddress(const clang::FunctionDecl& function) {
  return function.getReturnType()->isPointerType() || function.getReturnType()->isReferenceType();
}

class WriteFinder {
 public:
  explicit WriteFinder(const ReachableCode& reach) : nodes_(reach.nodes) {}

  std::unordered_set<const clang::Decl*> Run() && {
    std::vector<const clang::Decl*> pending;
    for (const Node& node : nodes_) {
      if (Trace(node, Begin(node)) == Role::kWrite) pending.push_back(origin_);
    }
    std::unordered_set<const clang::Decl*> written;
    while (!pending.empty()) {
      const clang::Decl* origin = pending.back();
      pending.pop_back();
      if (!written.insert(origin).second) continue;
      pending.insert(pending.end(), sources_[origin].begin(), sources_[origin].end());
    }
    return written;
  }

 private:
  // A method's declaration represents its `this` pointer.
  Role Begin(const Node& node) {
    if (llvm::isa<clang::CXXThisExpr>(node.statement)) {
      origin_ = node.owner;
      return Role::kPointer;
    }
    const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(node.statement);
    if (reference == nullptr || !llvm::isa<clang::VarDecl>(reference->getDecl()))
      return Role::kDone;
    origin_ = reference->getDecl();
    if (const auto* variable = llvm::cast<clang::VarDecl>(origin_); variable->hasGlobalStorage()) {
      origin_ = variable->getCanonicalDecl();
      return Role::kLvalue;
    }
    const clang::QualType type = reference->getDecl()->getType();
    if (type->isReferenceType()) return Role::kLvalue;
    return type->isPointerType() ? Role::kVariable : Role::kDone;
  }

  Role Trace(const Node& start, Role role) {
    for (const Node* node = &start; role < Role::kDone; node = &nodes_[node->parent]) {
      if (node->initialises != nullptr) return PassTo(*node->initialises, role);
      if (node->parent == Node::kRoot) return Role::kWrite;
      role = Step(nodes_[node->parent], *node->statement, role);
    }
    return role;
  }

  Role PassTo(const clang::VarDecl& variable, Role role) {
    if (!variable.hasLocalStorage() || llvm::isa<clang::DecompositionDecl>(variable) ||
        !CanHold(variable.getType(), role)) {
      return Role::kWrite;
    }
    sources_[&variable].push_back(origin_);
    return Role::kDone;
  }

  Role Step(const Node& node, const clang::Stmt& child, Role role) {
    const clang::Stmt* parent = node.statement;
    if (llvm::isa<clang::ParenExpr, clang::ExprWithCleanups>(parent)) return role;
    if (const auto* cast = llvm::dyn_cast<clang::CastExpr>(parent)) return RoleAfter(*cast, role);
    if (const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(parent)) {
      return RoleAfter(*unary, role);
    }
    if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(parent)) {
      return InBinary(*binary, child, role);
    }
    if (const auto* choice = llvm::dyn_cast<clang::ConditionalOperator>(parent)) {
      return &child == choice->getCond() ? Role::kDone : role;
    }
    if (const auto* call = llvm::dyn_cast<clang::CallExpr>(parent)) {
      return InCall(*call, child, role);
    }
    if (const auto* construction = llvm::dyn_cast<clang::CXXConstructExpr>(parent)) {
      const auto arguments = construction->arguments();
      return AsArgument(*construction->getConstructor(),
                        std::find(arguments.begin(), arguments.end(), &child) - arguments.begin(),
                        role);
    }
    if (const auto* member = llvm::dyn_cast<clang::MemberExpr>(parent)) {
      const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(member->getMemberDecl());
      return method != nullptr ? AsObject(*method) : Role::kLvalue;
    }
    if (llvm::isa<clang::ArraySubscriptExpr, clang::ExtVectorElementExpr>(parent)) {
      return Role::kLvalue;
    }
    // These test or drop the value, unless they end a statement expression.
    if (llvm::isa<clang::IfStmt, clang::ForStmt, clang::WhileStmt, clang::DoStmt>(parent)) {
      return Role::kDone;
    }
    const bool yields =
        node.parent != Node::kRoot && llvm::isa<clang::StmtExpr>(nodes_[node.parent].statement);
    return llvm::isa<clang::CompoundStmt>(parent) && !yields ? Role::kDone : Role::kWrite;
  }

  Role InBinary(const clang::BinaryOperator& operation, const clang::Stmt& child, Role role) {
    const bool left = &child == operation.getLHS();
    if (operation.isCommaOp()) return left ? Role::kDone : role;
    if (operation.isAssignmentOp() && left) {
      return role == Role::kVariable ? VariableOrValue(operation) : Role::kWrite;
    }
    if (role != Role::kPointer) return Role::kWrite;
    if (operation.isAssignmentOp()) {
      // The value of the assignment is traced from its left side.
      const auto* target = llvm::dyn_cast<clang::DeclRefExpr>(operation.getLHS()->IgnoreParens());
      const auto* variable =
          target == nullptr ? nullptr : llvm::dyn_cast<clang::VarDecl>(target->getDecl());
      return variable == nullptr ? Role::kWrite : PassTo(*variable, role);
    }
    if (operation.isComparisonOp() || operation.isLogicalOp()) return Role::kDone;
    return operation.getType()->isPointerType() ? Role::kPointer : Role::kDone;
  }

  Role InCall(const clang::CallExpr& call, const clang::Stmt& child, Role role) {
    const clang::FunctionDecl* callee = call.getDirectCallee();
    if (callee == nullptr) return Role::kWrite;
    const auto arguments = call.arguments();
    const size_t position =
        std::find(arguments.begin(), arguments.end(), &child) - arguments.begin();
    const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(callee);
    if (method == nullptr || method->isExplicitObjectMemberFunction() ||
        !llvm::isa<clang::CXXOperatorCallExpr>(call)) {
      return AsArgument(*callee, position, role);
    }
    return position == 0 ? AsObject(*method) : AsArgument(*callee, position - 1, role);
  }

  Role AsObject(const clang::CXXMethodDecl& method) {
    if (method.isVirtual() || method.isDefaulted()) return Role::kWrite;
    if (const clang::FunctionDecl* definition = method.getDefinition()) {
      sources_[definition].push_back(origin_);
      return Role::kDone;
    }
    return IsBuiltIn(method) && method.isConst() && !ReturnsAddress(method) ? Role::kDone
                                                                            : Role::kWrite;
  }

  Role AsArgument(const clang::FunctionDecl& callee, size_t position, Role role) {
    const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(&callee);
    if (position >= callee.getNumParams() || (method != nullptr && method->isVirtual())) {
      return Role::kWrite;
    }
    // Copying a plain struct reads it.
    if (callee.isTrivial()) return Role::kDone;
    if (const clang::FunctionDecl* definition = callee.getDefinition()) {
      return definition->hasBody() ? PassTo(*definition->getParamDecl(position), role)
                                   : Role::kWrite;
    }
    const clang::QualType type = callee.getParamDecl(position)->getType();
    const bool reads = IsBuiltIn(callee) && CanHold(type, role) &&
                       type->getPointeeType().isConstQualified() && !ReturnsAddress(callee);
    return reads ? Role::kDone : Role::kWrite;
  }

  const std::vector<Node>& nodes_;
  // The variable or method at which the current trace began.
  const clang::Decl* origin_ = nullptr;
  // Maps each variable to the variables whose pointers it may have received.
  std::unordered_map<const clang::Decl*, std::vector<const clang::Decl*>> sources_;
};

}  // namespace

std::unordered_set<const clang::Decl*> WrittenPointers(const ReachableCode& reach) {
  return WriteFinder(reach).Run();
}

}  // namespace encke::kernels
