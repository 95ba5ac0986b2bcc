#include "kernels/reader/cost/walker.h"
#include "clang/AST/Attr.h"
#include "kernels/reader/cost/built_ins.h"
#include "kernels/reader/cost/weights.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::cost {
namespace {

Quantity NumberOf(const clang::APValue* constant) {
  if (constant != nullptr && constant->isInt()) {
    return constant->getInt().roundToDouble(constant->getInt().isSigned());
  }
  if (constant == nullptr || !constant->isFloat()) return Quantity::Unknown();
  llvm::APFloat real = constant->getFloat();
  bool inexact = false;
  real.convert(llvm::APFloat::IEEEdouble(), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return real.convertToDouble();
}

// A variable that is not a function's own. The compiler folds those that are constant numbers.
Value StaticVariable(const clang::VarDecl& variable) {
  const clang::QualType type = variable.getType();
  const clang::VarDecl* defined = nullptr;
  const clang::Expr* initialiser = variable.getAnyInitializer(defined);
  const bool constant = type.isConstant(variable.getASTContext());
  if (constant && type->isArithmeticType() && initialiser != nullptr && !defined->isInvalidDecl() &&
      !initialiser->isValueDependent() && !initialiser->containsErrors()) {
    return {NumberOf(defined->evaluateValue())};
  }
  if (variable.hasLocalStorage() || IsBuiltIn(variable)) return {};
  const bool near = constant || variable.hasAttr<clang::CUDASharedAttr>() ||
                    variable.hasAttr<clang::CUDAConstantAttr>();
  return {.lives_in = near ? Space::kNear : Space::kGlobal};
}

bool IsWhole(clang::QualType type) { return !type->hasFloatingRepresentation(); }

}  // namespace

Value Walk::Evaluate(const clang::Expr* expression) {
  if (expression == nullptr || expression->getType().isNull() || !TakeStep()) return {};
  ++depth_;
  Value value = EvaluateByKind(*expression);
  --depth_;
  // Long values are slow to work with.
  steps_ += value.number.terms() / 4;
  value.number = Brief(value.number);
  if (expression->isGLValue()) value.lives_in = SpaceOf(expression->getType(), value.lives_in);
  return value;
}

Value Walk::EvaluateByKind(const clang::Expr& expression) {
  using llvm::dyn_cast;
  const clang::Expr* e = &expression;
  if (const auto* cast = dyn_cast<clang::CastExpr>(e)) return Convert(*cast);
  if (const auto* name = dyn_cast<clang::DeclRefExpr>(e)) return Named(*name->getDecl());
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(e)) return Binary(*binary);
  if (const auto* unary = dyn_cast<clang::UnaryOperator>(e)) return Unary(*unary);
  if (const auto* call = dyn_cast<clang::CallExpr>(e)) return Call(*call);
  if (const auto* choice = dyn_cast<clang::ConditionalOperator>(e)) return Choose(*choice);
  if (const auto* object = dyn_cast<clang::CXXConstructExpr>(e)) return Construct(*object);
  if (const auto* omitted = dyn_cast<clang::CXXDefaultArgExpr>(e)) {
    return Evaluate(omitted->getExpr());
  }
  if (const auto* element = dyn_cast<clang::ArraySubscriptExpr>(e)) {
    Evaluate(element->getIdx());
    return Part(*element->getBase(), expression);
  }
  if (const auto* lanes = dyn_cast<clang::ExtVectorElementExpr>(e)) {
    return Part(*lanes->getBase(), expression);
  }
  if (const auto* member = dyn_cast<clang::MemberExpr>(e)) {
    if (const std::optional<Quantity> number = LaunchMember(*member)) return {*number};
    if (llvm::isa<clang::VarDecl>(member->getMemberDecl())) return Named(*member->getMemberDecl());
    return Part(*member->getBase(), expression);
  }
  if (llvm::isa<clang::CXXThisExpr>(e)) return {.points_to = frames_.back().object};
  if (llvm::isa<clang::LambdaExpr, clang::BlockExpr>(e)) return {};
  if (llvm::isa<clang::IntegerLiteral, clang::FloatingLiteral, clang::CharacterLiteral,
                clang::CXXBoolLiteralExpr, clang::UnaryExprOrTypeTraitExpr, clang::SizeOfPackExpr,
                clang::TypeTraitExpr, clang::ConstantExpr>(e)) {
    clang::Expr::EvalResult result;
    const bool known =
        !e->isValueDependent() && !e->containsErrors() && e->EvaluateAsRValue(result, context_);
    return {NumberOf(known ? &result.Val : nullptr)};
  }
  return EvaluateParts(expression);
}

// Parentheses, temporaries and the like yield their only part.
Value Walk::EvaluateParts(const clang::Expr& expression) {
  std::optional<Value> last;
  int parts = 0;
  for (const clang::Stmt* child : expression.children()) {
    ++parts;
    if (const auto* part = llvm::dyn_cast_or_null<clang::Expr>(child)) {
      last = Evaluate(part);
    } else {
      Run(child);
    }
  }
  const bool transparent =
      parts == 1 && !llvm::isa<clang::AsTypeExpr, clang::RecoveryExpr>(expression);
  return transparent && last ? *last : Value();
}

Value Walk::Named(const clang::ValueDecl& declaration) {
  if (const auto* enumerator = llvm::dyn_cast<clang::EnumConstantDecl>(&declaration)) {
    const clang::APValue constant(enumerator->getInitVal());
    return {NumberOf(&constant)};
  }
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration);
  if (variable == nullptr) return {};
  const Value* known = variables_.Find(variable);
  if (known == nullptr) return StaticVariable(*variable);
  Value value = *known;
  value.variable = variable;
  return value;
}

// An element, a member or the target of a pointer.
Value Walk::Part(const clang::Expr& whole, const clang::Expr& part) {
  const Value base = Evaluate(&whole);
  if (!part.isGLValue() || whole.getType().isNull()) return {};
  return {.lives_in = whole.getType()->isPointerType() ? base.points_to : base.lives_in};
}

Value Walk::Convert(const clang::CastExpr& cast) {
  Value value = Evaluate(cast.getSubExpr());
  switch (cast.getCastKind()) {
    case clang::CK_LValueToRValue:
      return Load(value, cast.getType());
    case clang::CK_ArrayToPointerDecay:
      return {value.number, std::max(value.lives_in, Space::kNear)};
    case clang::CK_IntegralToBoolean:
      return Not(Not(value));
    case clang::CK_FloatingToIntegral:
      if (!value.number.varies()) value.number = Floor(value.number);
      [[fallthrough]];
    case clang::CK_IntegralToFloating:
    case clang::CK_FloatingCast:
      if (!value.fixed()) tally_.AddOperations(1);
      return value;
    case clang::CK_BitCast:
    case clang::CK_LValueBitCast:
    case clang::CK_VectorSplat:
      return {.points_to = value.points_to, .lives_in = value.lives_in};
    default:
      return value;
  }
}

Value Walk::Unary(const clang::UnaryOperator& operation) {
  const clang::UnaryOperatorKind kind = operation.getOpcode();
  if (kind == clang::UO_Deref) return Part(*operation.getSubExpr(), operation);
  Value operand = Evaluate(operation.getSubExpr());
  const clang::QualType type = operation.getType();
  if (kind == clang::UO_AddrOf) {
    variables_.Assign(operand.variable, Quantity::Unknown());
    return {.points_to = operand.lives_in};
  }
  if (operation.isIncrementDecrementOp()) {
    const Value before = Load(operand, type);
    const Value change = {operation.isIncrementOp() ? 1 : -1};
    const Value after = Store(operand, Combine(clang::BO_Add, before, change, type), operation);
    return operation.isPrefix() ? after : before;
  }
  if (kind == clang::UO_Minus) return Combine(clang::BO_Sub, {0}, operand, type);
  if (kind == clang::UO_Not) return Combine(clang::BO_Sub, {-1}, operand, type);
  return kind == clang::UO_LNot ? Not(operand) : operand;
}

Value Walk::Binary(const clang::BinaryOperator& operation) {
  const clang::BinaryOperatorKind kind = operation.getOpcode();
  const Value left = Evaluate(operation.getLHS());
  if (operation.isLogicalOp() && left.fixed() && (left.fixed() == 0) == (kind == clang::BO_LAnd)) {
    return Not(Not(left));
  }
  Value right = Evaluate(operation.getRHS());
  const clang::QualType type = operation.getLHS()->getType();
  if (kind == clang::BO_Comma || type.isNull()) return right;
  if (kind == clang::BO_Assign) return Store(left, right, operation);
  if (operation.isCompoundAssignmentOp()) {
    const auto plain = clang::BinaryOperator::getOpForCompoundAssignment(kind);
    return Store(left, Combine(plain, Load(left, type), right, type), operation);
  }
  Value result = Combine(kind, left, right, type);
  if (operation.getType()->isPointerType() && !type->isPointerType()) {
    result.points_to = right.points_to;
  }
  return result;
}

// `type` is that of the left operand.
Value Walk::Combine(clang::BinaryOperatorKind kind, const Value& left, const Value& right,
                    clang::QualType type) {
  if (!left.fixed() || !right.fixed()) {
    // Compilers turn the division of integers by a constant into cheaper operations.
    const bool divides =
        (kind == clang::BO_Div || kind == clang::BO_Rem) && !(IsWhole(type) && right.fixed());
    tally_.AddOperations(LanesOf(type) * (divides ? kDivisionWeight : 1));
  }
  if (kind == clang::BO_LAnd) return And(left, right);
  if (kind == clang::BO_LOr) return Not(And(Not(left), Not(right)));
  if (clang::BinaryOperator::isComparisonOp(kind)) return Compare(kind, left, right, IsWhole(type));
  return {Arithmetic(kind, left.number, right.number, IsWhole(type)), left.points_to};
}

Value Walk::Choose(const clang::ConditionalOperator& choice) {
  const Value test = Evaluate(choice.getCond());
  if (test.fixed()) {
    return Evaluate(test.fixed() != 0 ? choice.getTrueExpr() : choice.getFalseExpr());
  }
  Value if_true;
  Value if_false;
  const auto arm = [this](const clang::Expr* expression, Value& value) {
    value = Evaluate(expression);
    return Flow::kOnward;
  };
  Branch(
      test, [&] { return arm(choice.getTrueExpr(), if_true); },
      [&] { return arm(choice.getFalseExpr(), if_false); });
  return Either(ConditionOf(test), if_true, if_false);
}

Value Walk::Load(Value place, clang::QualType type) {
  if (place.lives_in == Space::kRegister || place.fixed()) {
    place.lives_in = Space::kRegister;
    place.variable = nullptr;
    return place;
  }
  tally_.AddAccess(place.lives_in, BytesOf(context_, type));
  return {};
}

Value Walk::Store(const Value& place, const Value& value, const clang::Expr& assignment) {
  tally_.AddAccess(place.lives_in, BytesOf(context_, assignment.getType()));
  Value stored = {value.number, value.points_to, Space::kRegister, nullptr, value.condition};
  variables_.Assign(place.variable, stored);
  return stored;
}

}  // namespace encke::kernels::cost
