#include "kernels/port/to_opencl/effects.h"

#include <algorithm>

#include "kernels/port/to_opencl/constants.h"

namespace encke::kernels::to_opencl {
namespace {

// Returns the lvalue of which this one is a member, an element or a cast, or else null.
const Expr* WholeOf(const Stmt& lvalue) {
  if (const auto* parenthesised = dyn_cast<clang::ParenExpr>(&lvalue)) {
    return parenthesised->getSubExpr();
  }
  if (const auto* member = dyn_cast<clang::MemberExpr>(&lvalue)) {
    const auto* field = dyn_cast<clang::FieldDecl>(member->getMemberDecl());
    const bool within = field != nullptr && !field->getType()->isReferenceType();
    return within && !member->isArrow() ? member->getBase() : nullptr;
  }
  if (const auto* element = dyn_cast<clang::ArraySubscriptExpr>(&lvalue)) {
    const auto* decay = dyn_cast<clang::CastExpr>(element->getBase());
    const bool within = decay != nullptr && decay->getCastKind() == clang::CK_ArrayToPointerDecay;
    return within ? decay->getSubExpr() : nullptr;
  }
  const auto* cast = dyn_cast<clang::CastExpr>(&lvalue);
  const bool views = cast != nullptr && cast->isGLValue() &&
                     llvm::is_contained({clang::CK_NoOp, clang::CK_DerivedToBase,
                                         clang::CK_UncheckedDerivedToBase},
                                        cast->getCastKind());
  return views ? cast->getSubExpr() : nullptr;
}

bool IsOwnMember(const Expr* lvalue) {
  while (const Expr* whole = WholeOf(*lvalue)) lvalue = whole;
  const auto* member = dyn_cast<clang::MemberExpr>(lvalue);
  return member != nullptr && isa<clang::CXXThisExpr>(member->getBase()) &&
         !member->getMemberDecl()->getType()->isReferenceType();
}

bool MayHoldAddress(QualType type) {
  const clang::Type* element = type->getBaseElementTypeUnsafe();
  const clang::CXXRecordDecl* record = element->getAsCXXRecordDecl();
  if (record == nullptr) return element->isPointerType() || element->isReferenceType();
  const auto holds = [](const auto& part) { return MayHoldAddress(part->getType()); };
  return !record->hasDefinition() ||
         std::any_of(record->field_begin(), record->field_end(), holds) ||
         llvm::any_of(record->bases(), [&](const auto& base) { return holds(&base); });
}

// Whether a call that takes a const reference cannot keep the address after it returns.
bool OnlyBorrows(const ReachableCode& reach, const Node& node) {
  const clang::FunctionDecl* callee = CalleeOf(*node.statement);
  if (callee == nullptr) return false;
  const auto& call = *llvm::cast<Expr>(node.statement);
  const auto* load = node.parent == Node::kRoot
                         ? nullptr
                         : dyn_cast<clang::CastExpr>(reach.nodes[node.parent].statement);
  const bool loaded = load != nullptr && load->getCastKind() == clang::CK_LValueToRValue;
  const auto takes_address = [](const clang::ParmVarDecl* parameter) {
    const QualType target = parameter->getType()->getPointeeType();
    return !target.isNull() && !target.isConstQualified() && MayHoldAddress(target);
  };
  const auto* method = dyn_cast<clang::CXXMethodDecl>(callee);
  if (method != nullptr && method->isInstance() && !method->isConst() &&
      MayHoldAddress(method->getThisType()->getPointeeType())) {
    return false;
  }
  return (call.isPRValue() || loaded) && !MayHoldAddress(call.getType()) &&
         llvm::none_of(callee->parameters(), takes_address);
}

enum class Use { kRead, kWrite, kCapture, kEscape };

// Walks from a reference to an object up through its parents, to see how the object is used.
Use UseOf(const ReachableCode& reach, const Node* node, bool trusts_const) {
  Use use = Use::kRead;
  bool chosen = false;
  for (; node->parent != Node::kRoot && node->initialises == nullptr;
       node = &reach.nodes[node->parent]) {
    const auto& lvalue = *llvm::cast<Expr>(node->statement);
    const Node* above = &reach.nodes[node->parent];
    const Stmt& parent = *above->statement;
    if (isa<clang::ReturnStmt>(parent)) break;
    if (!isa<Expr>(parent)) return use;
    if (isa<clang::LambdaExpr>(parent)) return Use::kCapture;
    if (WholeOf(parent) != nullptr || isa<clang::ExprWithCleanups>(parent)) continue;
    if (const auto* cast = dyn_cast<clang::CastExpr>(&parent)) {
      const clang::CastKind kind = cast->getCastKind();
      if (kind == clang::CK_LValueToRValue || kind == clang::CK_ToVoid) return use;
      const bool indexed =
          above->parent != Node::kRoot && WholeOf(*reach.nodes[above->parent].statement) == &lvalue;
      if (!indexed) break;
    } else if (TargetOf(parent) == &lvalue && !chosen) {
      use = Use::kWrite;
      if (llvm::cast<Expr>(parent).isPRValue()) return use;
    } else if (isa<clang::ConditionalOperator>(parent)) {
      chosen = true;
    } else if (const auto* comma = dyn_cast<clang::BinaryOperator>(&parent)) {
      if (!comma->isCommaOp()) break;
      if (comma->getLHS() == &lvalue) return use;
      chosen = true;
    } else {
      if (isa<clang::MemberExpr>(parent) && above->parent != Node::kRoot) {
        above = &reach.nodes[above->parent];
      }
      const clang::FunctionDecl* callee = CalleeOf(*above->statement);
      const bool copied = callee != nullptr && callee->isTrivial() && !chosen;
      const bool lent = trusts_const && lvalue.getType().isConstQualified();
      return copied || (lent && OnlyBorrows(reach, *above)) ? use : Use::kEscape;
    }
  }
  return node->parent == Node::kRoot && node->initialises == nullptr ? use : Use::kEscape;
}

bool DefeatsConst(const Node& node) {
  if (const auto* member = dyn_cast<clang::MemberExpr>(node.statement)) {
    const auto* field = dyn_cast<clang::FieldDecl>(member->getMemberDecl());
    return field != nullptr && field->isMutable();
  }
  const auto* cast = dyn_cast<clang::ExplicitCastExpr>(node.statement);
  if (cast == nullptr || !(cast->isGLValue() || cast->getType()->isPointerType())) return false;
  const auto is_const = [](const Expr& operand) {
    const QualType type = operand.getType();
    return (operand.isPRValue() && type->isPointerType() ? type->getPointeeType() : type)
        .isConstQualified();
  };
  return is_const(*cast->getSubExpr()) && !is_const(*cast);
}

Effects::Footprint FootprintOfIntrinsic(const clang::FunctionDecl& function) {
  const std::string full_name = function.getNameAsString();
  const llvm::StringRef name = full_name;
  Effects::Footprint footprint;
  const bool exchanges = name == "__encke_shuffle" || name == "__encke_ballot";
  footprint.waits_for_block = name.starts_with("__syncthreads");
  footprint.has_barrier = footprint.waits_for_block || exchanges || name == "__syncwarp";
  footprint.varies = name.starts_with("atomic") || exchanges || name == "__ldcv";
  footprint.writes_memory =
      footprint.waits_for_block || name == "printf" || function.getReturnType()->isVoidType();
  for (const clang::ParmVarDecl* parameter : function.parameters()) {
    const QualType target = parameter->getType()->getPointeeType();
    footprint.reads_memory |= !target.isNull();
    footprint.writes_memory |= !target.isNull() && !target.isConstQualified();
  }
  return footprint;
}

void Merge(const Effects::Footprint& from, Effects::Footprint& into) {
  into.reads.insert(from.reads.begin(), from.reads.end());
  into.writes.insert(from.writes.begin(), from.writes.end());
  into.reads_memory |= from.reads_memory;
  into.writes_memory |= from.writes_memory;
  into.has_barrier |= from.has_barrier;
  into.waits_for_block |= from.waits_for_block;
  into.varies |= from.varies;
}

bool Clobbers(const Effects::Footprint& writer, const Effects::Footprint& other) {
  return (writer.writes_memory && (other.reads_memory || other.writes_memory)) ||
         llvm::any_of(writer.writes, [&](const auto* held) { return other.reads.contains(held); });
}

}  // namespace

bool Effects::Footprint::ConflictsWith(const Footprint& other) const {
  return Clobbers(*this, other) || Clobbers(other, *this);
}

Effects::Effects(Diagnostics& diag, const clang::FunctionDecl& kernel,
                 std::set<const void*> lockstep)
    : diag_(diag), lockstep_(std::move(lockstep)) {
  FindEscapes(FindReachableCode({&kernel}));
  Of(kernel);
}

void Effects::FindEscapes(const ReachableCode& reach) {
  const bool trusts_const = llvm::none_of(reach.nodes, DefeatsConst);
  std::map<const void*, std::set<Use>> uses;
  for (const Node& node : reach.nodes) {
    const void* object = node.statement;
    if (const auto* ref = dyn_cast<clang::DeclRefExpr>(node.statement)) {
      const auto* variable = dyn_cast<clang::VarDecl>(ref->getDecl());
      if (variable == nullptr || !variable->hasLocalStorage() ||
          variable->getType()->isReferenceType()) {
        continue;
      }
      object = variable;
    } else if (!isa<clang::MaterializeTemporaryExpr>(node.statement)) {
      continue;
    }
    if (trusts_const && llvm::cast<Expr>(node.statement)->getType().isConstQualified()) continue;
    uses[object].insert(UseOf(reach, &node, trusts_const));
  }
  for (const auto& [object, kinds] : uses) {
    if (kinds.contains(Use::kEscape) ||
        (kinds.contains(Use::kCapture) && kinds.contains(Use::kWrite))) {
      escaped_.insert(object);
    }
  }
  // A structured binding is an alias for a part of its variable.
  for (const clang::VarDecl* variable : reach.variables) {
    if (isa<clang::DecompositionDecl>(variable)) escaped_.insert(variable);
  }
}

const clang::VarDecl* Effects::OwningLocal(const Expr& lvalue) const {
  for (const Expr* whole : {WholeOf(lvalue), TargetOf(lvalue)}) {
    if (whole != nullptr) return OwningLocal(*whole);
  }
  const auto* ref = dyn_cast<clang::DeclRefExpr>(&lvalue);
  if (ref == nullptr || ref->refersToEnclosingVariableOrCapture()) return nullptr;
  const auto* variable = dyn_cast<clang::VarDecl>(ref->getDecl());
  const bool holds = variable != nullptr && variable->hasLocalStorage() &&
                     !variable->getType()->isReferenceType() && !Escapes(variable);
  return holds ? variable : nullptr;
}

void Effects::AddOwn(const Stmt& statement, Footprint& footprint) {
  const auto* expression = dyn_cast<Expr>(&statement);
  if (expression == nullptr) return;
  if (const auto* ref = dyn_cast<clang::DeclRefExpr>(expression)) {
    if (const clang::VarDecl* variable = OwningLocal(*ref)) footprint.reads.insert(variable);
    const clang::ValueDecl& named = *ref->getDecl();
    footprint.varies |= IsBuiltIn(named) && named.getNameAsString() == "threadIdx";
  }
  footprint.varies |= expression->getType().isVolatileQualified();
  footprint.has_barrier |= IsLockstep(statement);
  if (const auto* cast = dyn_cast<clang::CastExpr>(expression)) {
    footprint.reads_memory |= cast->getCastKind() == clang::CK_LValueToRValue &&
                              OwningLocal(*cast->getSubExpr()) == nullptr;
  }
  if (const Expr* target = TargetOf(statement)) {
    const bool constructs = !entered_.empty() && isa<clang::CXXConstructorDecl>(entered_.back());
    if (const clang::VarDecl* variable = OwningLocal(*target)) {
      footprint.writes.insert(variable);
    } else {
      footprint.writes_memory |= !constructs || !IsOwnMember(target);
    }
  }
  const clang::FunctionDecl* callee = CalleeOf(statement);
  if (callee == nullptr) return;
  if (callee->isTrivial()) {
    for (const Stmt* child : ChildrenOf(statement)) {
      const auto& operand = *llvm::cast<Expr>(child);
      footprint.reads_memory |= operand.isGLValue() && OwningLocal(operand) == nullptr;
    }
  } else if (!callee->isConstexpr() || !Evaluated(diag_.context(), *expression)) {
    Merge(Of(*callee), footprint);
  }
}

const Effects::Footprint& Effects::Of(const Stmt& statement) {
  if (const auto found = footprints_.find(&statement); found != footprints_.end()) {
    return found->second;
  }
  const Diagnostics::Scope scope(diag_, statement.getBeginLoc());
  Footprint footprint;
  AddOwn(statement, footprint);
  for (const Stmt* child : ChildrenOf(statement)) Merge(Of(*child), footprint);
  return footprints_[&statement] = std::move(footprint);
}

const Effects::Footprint& Effects::Of(const clang::FunctionDecl& function) {
  if (const auto found = footprints_.find(&function); found != footprints_.end()) {
    return found->second;
  }
  if (IsIntrinsic(function)) return footprints_[&function] = FootprintOfIntrinsic(function);
  if (llvm::is_contained(entered_, &function)) {
    diag_.Refuse("the recursive call of " + function.getNameAsString());
  }
  entered_.push_back(&function);
  Footprint footprint;
  if (const auto* constructor = dyn_cast<clang::CXXConstructorDecl>(&function)) {
    for (const auto* member : constructor->inits()) Merge(Of(*member->getInit()), footprint);
  }
  if (function.hasBody()) Merge(Of(*function.getBody()), footprint);
  entered_.pop_back();
  footprint.reads.clear();
  footprint.writes.clear();
  return footprints_[&function] = std::move(footprint);
}

}  // namespace encke::kernels::to_opencl
