#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"

namespace encke::kernels::to_opencl {
namespace {

// Whether a shift count is certainly less than the width.
bool IsBelow(const clang::ASTContext& context, const clang::Expr& count, uint64_t bits) {
  if (const std::optional<clang::APValue> value = Evaluated(context, count)) {
    return !value->getInt().isNegative() && value->getInt().getZExtValue() < bits;
  }
  const auto* mask = llvm::dyn_cast<clang::BinaryOperator>(&Bare(count));
  return mask != nullptr && mask->getOpcode() == clang::BO_And &&
         (IsBelow(context, *mask->getLHS(), bits) || IsBelow(context, *mask->getRHS(), bits));
}

const clang::Expr* SourceOf(const clang::Expr& assignment) {
  if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&assignment)) return OperandsOf(*call)[1];
  const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&assignment);
  return binary != nullptr ? binary->getRHS() : nullptr;
}

}  // namespace

Code Body::Unary(const clang::UnaryOperator& operation) {
  const Expr& operand = *operation.getSubExpr();
  const std::string sign = clang::UnaryOperator::getOpcodeStr(operation.getOpcode()).str();
  switch (operation.getOpcode()) {
    case clang::UO_AddrOf:
      if (operation.getType()->isMemberPointerType()) Refuse("a pointer to a member");
      return AddressOf(Place(operand));
    case clang::UO_PostInc:
    case clang::UO_PostDec:
      return Assign(operation);
    case clang::UO_LNot:
      return Prefixed(sign, Condition(operand));
    case clang::UO_Minus:
    case clang::UO_Not:
      return Prefixed(sign, Implied(operand));
    case clang::UO_Plus:
    case clang::UO_Extension:
      return Value(operand);
    default:
      Refuse("the operator " + sign);
  }
}

// A GPU shifts everything out, where OpenCL takes the count modulo the width.
Code Body::Shift(const Code& left, QualType type, llvm::StringRef sign, const Code& count) {
  const std::string name = types_.Scalar(type);
  const uint64_t bits = context_.getTypeSize(type);
  const bool rightwards = sign == ">>";
  const std::string body = absl::Substitute(rightwards && type->isSignedIntegerType()
                                                ? "{ return a >> min(count, $0u - 1); }"
                                                : "{ return count < $0 ? a $1 count : 0; }",
                                            bits, sign.str());
  return Called(unit_.Helper(absl::StrCat(rightwards ? "shr_" : "shl_", name), name,
                             absl::StrCat("(", name, " a, uint count)"), body),
                {left, count});
}

Code Body::Binary(const clang::BinaryOperator& operation) {
  const Expr& left = *operation.getLHS();
  const Expr& right = *operation.getRHS();
  const std::string sign = operation.getOpcodeStr().str();
  if (operation.isPtrMemOp() || operation.getOpcode() == clang::BO_Cmp)
    Refuse("the operator " + sign);
  if (operation.isCommaOp()) {
    const Code first = Discard(left);
    return After({first}, Value(right));
  }
  if (operation.isLogicalOp()) {
    const Code first = Condition(left);
    return Infix(first, sign, Condition(right));
  }
  Steps steps;
  const std::vector<Code> parts =
      Operands({&left, &right}, steps, [&](const Expr& part) { return Implied(part); });
  const QualType type = operation.getType();
  if (operation.isShiftOp() && !IsBelow(context_, right, context_.getTypeSize(type))) {
    return After(steps, Shift(parts[0], type, sign, parts[1]));
  }
  Code result = Infix(parts[0], sign, parts[1]);
  if (type->isPointerType()) {
    result.slots = parts[left.getType()->isPointerType() ? 0 : 1].slots;
  } else if (left.getType()->isPointerType()) {
    Equate(parts[0].slots, parts[1].slots);
    // A device's ptrdiff_t may be narrower.
    if (operation.isAdditiveOp()) result = CastTo("long", result);
  }
  return After(steps, result);
}

// Gives the value that the expression has, or that is read from it.
Code Body::Assign(const Expr& assignment) {
  const Expr& target = *TargetOf(assignment);
  const Expr* source = SourceOf(assignment);
  if (source == nullptr) {
    const auto& step = llvm::cast<clang::UnaryOperator>(assignment);
    const std::string sign = step.isIncrementOp() ? "++" : "--";
    if (target.getType()->isBooleanType()) Refuse("the increment of a bool");
    const Code place = Place(target);
    CheckRead(place, target.getType());
    Code result = step.isPrefix() ? Prefixed(sign, place) : Code{place.As(Binds::kPostfix) + sign};
    result.slots = Loaded(place).slots;
    return result;
  }
  // Its one byte may belong to something else.
  if (IsEmptyClass(target.getType())) {
    const Code first = Discard(*source);
    return After({first}, Discard(target));
  }
  const auto* compound = llvm::dyn_cast<clang::CompoundAssignOperator>(&assignment);
  Effects::Footprint left = effects_.Of(target);
  left.reads_memory |= compound != nullptr && effects_.Holder(target) == nullptr;
  const Effects::Footprint& later = effects_.Of(*source);
  // C++ evaluates the right side first, and only then stores.
  const bool in_order =
      left.ConflictsWith(later) || (later.writes_memory && effects_.Holder(target) == nullptr &&
                                    !llvm::isa<clang::CallExpr>(Bare(*source)));
  Steps steps;
  Code right = Implied(*source);
  if (in_order) right = Pin(right, source->getType(), steps);
  const Code place = Place(target);
  if (compound != nullptr) CheckRead(place, target.getType());
  if (compound == nullptr) Equate(Loaded(place).slots, right.slots);
  Code result = compound != nullptr ? CompoundAssign(*compound, place, right, steps)
                                    : Infix(place, "=", right);
  result.slots = Loaded(place).slots;
  return After(steps, result);
}

Code Body::CompoundAssign(const clang::CompoundAssignOperator& operation, const Code& place,
                          const Code& right, Steps& steps) {
  const QualType type = operation.getLHS()->getType();
  const QualType computed = operation.getComputationResultType();
  const bool shifts = operation.isShiftAssignOp() &&
                      !IsBelow(context_, *operation.getRHS(), context_.getTypeSize(type));
  const bool converts =
      type->isBooleanType() || (computed->isRealFloatingType() && !type->isRealFloatingType());
  if (!shifts && !converts) return Infix(place, operation.getOpcodeStr().str(), right);
  const bool repeatable = !operation.getLHS()->HasSideEffects(context_);
  const Code held = repeatable
                        ? place
                        : Dereferenced(Pin(AddressOf(place), context_.getPointerType(type), steps));
  const llvm::StringRef sign = operation.getOpcodeStr().drop_back();
  const Code result = shifts ? Shift(held, computed, sign, right) : Infix(held, sign.str(), right);
  return Infix(held, "=", Convert(result, computed, type));
}

// C's assignments are not places, so the place is worked out again afterwards.
Code Body::AssignedPlace(const Expr& assignment) {
  const Expr& target = *TargetOf(assignment);
  const Expr* source = SourceOf(assignment);
  const Effects::Footprint& finding = effects_.Of(target);
  const bool stays = llvm::isa<clang::DeclRefExpr>(Bare(target)) ||
                     (!finding.Changes() && !finding.reads_memory &&
                      (effects_.Holder(target) == nullptr ||
                       !llvm::isa<clang::ArraySubscriptExpr>(Bare(target))) &&
                      (source == nullptr || !finding.ConflictsWith(effects_.Of(*source))));
  if (!stays) Refuse("a reference to the result of an assignment");
  const Code done = Assign(assignment);
  return Dereferenced(After({done}, AddressOf(Place(target))));
}

Code Body::Choose(const clang::ConditionalOperator& choice, Code (Body::*print)(const Expr&)) {
  const Code condition = Condition(*choice.getCond());
  Code yes = (this->*print)(*choice.getTrueExpr());
  Code no = (this->*print)(*choice.getFalseExpr());
  if (print == &Body::Discard) {
    for (Code* branch : {&yes, &no})
      *branch = CastTo("void", branch->text.empty() ? Code{"0"} : *branch);
  }
  Equate(yes.slots, no.slots);
  return Choice(condition, yes, no);
}

}  // namespace encke::kernels::to_opencl
