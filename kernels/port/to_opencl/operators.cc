// ExpressionPrinter: operators and assignments.
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

// Whether a shift count is certainly less than the width.
bool IsBelow(const clang::ASTContext& context, const Expr& count, uint64_t bits) {
  if (const std::optional<clang::APValue> value = Evaluated(context, count)) {
    return !value->getInt().isNegative() && value->getInt().getZExtValue() < bits;
  }
  const auto* mask = dyn_cast<clang::BinaryOperator>(&Stripped(count));
  return mask != nullptr && mask->getOpcode() == clang::BO_And &&
         (IsBelow(context, *mask->getLHS(), bits) || IsBelow(context, *mask->getRHS(), bits));
}

const Expr* SourceOf(const Expr& assignment) {
  if (const auto* call = dyn_cast<clang::CallExpr>(&assignment)) return OperandsOf(*call)[1];
  const auto* binary = dyn_cast<clang::BinaryOperator>(&assignment);
  return binary != nullptr ? binary->getRHS() : nullptr;
}

}  // namespace

Code ExpressionPrinter::Unary(const clang::UnaryOperator& operation) {
  const Expr& operand = *operation.getSubExpr();
  const std::string op = clang::UnaryOperator::getOpcodeStr(operation.getOpcode()).str();
  switch (operation.getOpcode()) {
    case clang::UO_AddrOf:
      if (operation.getType()->isMemberPointerType()) Refuse("a pointer to a member");
      return AddressOf(LValue(operand));
    case clang::UO_PostInc:
    case clang::UO_PostDec:
      return Assign(operation);
    case clang::UO_LNot:
      return Prefixed(op, Condition(operand));
    case clang::UO_Minus:
    case clang::UO_Not:
      return Prefixed(op, Unconverted(operand));
    case clang::UO_Plus:
    case clang::UO_Extension:
      return RValue(operand);
    default:
      Refuse("the operator " + op);
  }
}

// With a count past the width, an NVIDIA GPU shifts every bit out, while OpenCL wraps the count.
Code ExpressionPrinter::Shift(const Code& left, QualType type, llvm::StringRef op,
                              const Code& count) {
  const std::string name = types_.Scalar(type);
  const uint64_t bits = context_.getTypeSize(type);
  const bool rightwards = op == ">>";
  const std::string body = absl::Substitute(rightwards && type->isSignedIntegerType()
                                                ? "{ return a >> min(count, $0u - 1); }"
                                                : "{ return count < $0 ? a $1 count : 0; }",
                                            bits, op.str());
  return CallOf(unit_.Helper(absl::StrCat(rightwards ? "shr_" : "shl_", name), name,
                             absl::StrCat("(", name, " a, uint count)"), body),
                {left, count});
}

Code ExpressionPrinter::Binary(const clang::BinaryOperator& operation) {
  const Expr& left = *operation.getLHS();
  const Expr& right = *operation.getRHS();
  const std::string op = operation.getOpcodeStr().str();
  if (operation.isPtrMemOp() || operation.getOpcode() == clang::BO_Cmp)
    Refuse("the operator " + op);
  if (operation.isCommaOp()) {
    const Code first = Discard(left);
    return Sequence({first}, RValue(right));
  }
  if (operation.isLogicalOp()) {
    const Code first = Condition(left);
    return Infix(first, op, Condition(right));
  }
  Steps steps;
  const std::vector<Code> parts =
      Operands({&left, &right}, steps, [&](const Expr& part) { return Unconverted(part); });
  const QualType type = operation.getType();
  if (operation.isShiftOp() && !IsBelow(context_, right, context_.getTypeSize(type))) {
    return Sequence(steps, Shift(parts[0], type, op, parts[1]));
  }
  Code result = Infix(parts[0], op, parts[1]);
  if (type->isPointerType()) {
    result.slots = parts[left.getType()->isPointerType() ? 0 : 1].slots;
  } else if (left.getType()->isPointerType()) {
    Unify(parts[0].slots, parts[1].slots);
    // A device's ptrdiff_t may be narrower.
    if (operation.isAdditiveOp()) result = CastOf("long", result);
  }
  return Sequence(steps, result);
}

// Prints an assignment, an increment or a decrement as an rvalue.
Code ExpressionPrinter::Assign(const Expr& assignment) {
  if (hoisted_.values.contains(&assignment)) return hoisted_.values[&assignment];
  const Expr& target = *TargetOf(assignment);
  const Expr* source = SourceOf(assignment);
  if (source == nullptr) {
    const auto& step = llvm::cast<clang::UnaryOperator>(assignment);
    const std::string op = step.isIncrementOp() ? "++" : "--";
    if (target.getType()->isBooleanType()) Refuse("the increment of a bool");
    const Code lvalue = LValue(target);
    NoteAccess(assignment, lvalue, target.getType());
    Code result = step.isPrefix() ? Prefixed(op, lvalue) : Code{lvalue.As(Prec::kPostfix) + op};
    result.slots = Loaded(lvalue).slots;
    return result;
  }
  // An empty class is not stored, since its one byte may overlap another object.
  if (IsEmptyClass(target.getType())) {
    const Code first = Discard(*source);
    return Sequence({first}, Discard(target));
  }
  const auto* compound = dyn_cast<clang::CompoundAssignOperator>(&assignment);
  Effects::Footprint left = effects_.Of(target);
  left.reads_memory |= compound != nullptr && effects_.OwningLocal(target) == nullptr;
  const Effects::Footprint& later = effects_.Of(*source);
  // C++ evaluates the right side first, and only then stores.
  const bool in_order = left.ConflictsWith(later) ||
                        (later.writes_memory && effects_.OwningLocal(target) == nullptr &&
                         !isa<clang::CallExpr>(Stripped(*source)));
  Steps steps;
  Code right = Unconverted(*source);
  if (in_order) right = Spill(right, source->getType(), steps);
  const Code lvalue = LValue(target);
  NoteAccess(assignment, lvalue, target.getType());
  if (compound == nullptr) Unify(Loaded(lvalue).slots, right.slots);
  Code result = compound != nullptr ? CompoundAssign(*compound, lvalue, right, steps)
                                    : Infix(lvalue, "=", right);
  result.slots = Loaded(lvalue).slots;
  return Sequence(steps, result);
}

Code ExpressionPrinter::CompoundAssign(const clang::CompoundAssignOperator& operation,
                                       const Code& lvalue, const Code& right, Steps& steps) {
  const QualType type = operation.getLHS()->getType();
  const QualType computed = operation.getComputationResultType();
  const bool shifts = operation.isShiftAssignOp() &&
                      !IsBelow(context_, *operation.getRHS(), context_.getTypeSize(type));
  const bool converts =
      type->isBooleanType() || (computed->isRealFloatingType() && !type->isRealFloatingType());
  if (!shifts && !converts) return Infix(lvalue, operation.getOpcodeStr().str(), right);
  const bool repeatable = !operation.getLHS()->HasSideEffects(context_);
  const Code held =
      repeatable ? lvalue
                 : Dereferenced(Spill(AddressOf(lvalue), context_.getPointerType(type), steps));
  const llvm::StringRef op = operation.getOpcodeStr().drop_back();
  const Code result = shifts ? Shift(held, computed, op, right) : Infix(held, op.str(), right);
  return Infix(held, "=", Convert(result, computed, type));
}

// An assignment is not an lvalue in C, so the target is evaluated again afterwards.
Code ExpressionPrinter::AssignedLValue(const Expr& assignment) {
  const Expr& target = *TargetOf(assignment);
  const Expr* source = SourceOf(assignment);
  const Effects::Footprint& target_effects = effects_.Of(target);
  const bool stays = isa<clang::DeclRefExpr>(Stripped(target)) ||
                     (!target_effects.Writes() && !target_effects.reads_memory &&
                      (effects_.OwningLocal(target) == nullptr ||
                       !isa<clang::ArraySubscriptExpr>(Stripped(target))) &&
                      (source == nullptr || !target_effects.ConflictsWith(effects_.Of(*source))));
  if (!stays) Refuse("a reference to the result of an assignment");
  const Code done = Assign(assignment);
  return Dereferenced(Sequence({done}, AddressOf(LValue(target))));
}

Code ExpressionPrinter::Conditional(const clang::ConditionalOperator& choice,
                                    Code (ExpressionPrinter::*print)(const Expr&)) {
  const Code condition = Condition(*choice.getCond());
  Code yes = (this->*print)(*choice.getTrueExpr());
  Code no = (this->*print)(*choice.getFalseExpr());
  if (print == &ExpressionPrinter::Discard) {
    for (Code* branch : {&yes, &no})
      *branch = CastOf("void", branch->text.empty() ? Code{"0"} : *branch);
  }
  Unify(yes.slots, no.slots);
  return Ternary(condition, yes, no);
}

}  // namespace encke::kernels::to_opencl
