// FunctionPrinter: takes the barriers out of an expression. Each part that has one is evaluated
// first, in the expression's own order, and its result is kept in a temporary.
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/function_printer.h"

namespace encke::kernels::to_opencl {
namespace {

std::vector<const Expr*> InOrderOfEvaluation(const Expr& expression) {
  std::vector<const Expr*> operands;
  if (const auto* call = dyn_cast<clang::CallExpr>(&expression)) {
    operands = OperandsOf(*call);
  } else {
    for (const Stmt* child : ChildrenOf(expression)) {
      if (const auto* operand = dyn_cast<Expr>(child)) operands.push_back(operand);
    }
  }
  const auto* overloaded = dyn_cast<clang::CXXOperatorCallExpr>(&expression);
  if (TargetOf(expression) != nullptr || (overloaded != nullptr && overloaded->isAssignmentOp())) {
    std::ranges::reverse(operands);
  }
  return operands;
}

// A choice between lvalues that is only read counts too, and then needs no address.
const clang::ConditionalOperator* AsChoice(const Expr& expression) {
  const auto* cast = dyn_cast<clang::CastExpr>(&expression);
  const bool reads = cast != nullptr && cast->getCastKind() == clang::CK_LValueToRValue;
  return dyn_cast<clang::ConditionalOperator>(reads ? &Stripped(*cast->getSubExpr()) : &expression);
}

QualType OperandType(const clang::ASTContext& context, const Expr& operand) {
  return operand.isGLValue() ? context.getPointerType(operand.getType()) : operand.getType();
}

}  // namespace

void FunctionPrinter::Hoist(const Expr& expression) {
  if (!IsCollective(&expression)) return;
  const Expr& inner = Stripped(expression);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  const clang::ConditionalOperator* choice = AsChoice(inner);
  if (choice != nullptr &&
      (IsCollective(choice->getTrueExpr()) || IsCollective(choice->getFalseExpr()))) {
    return HoistChoice(inner, *choice);
  }
  const auto* binary = dyn_cast<clang::BinaryOperator>(&inner);
  if (binary != nullptr && binary->isLogicalOp() && IsCollective(binary->getRHS())) {
    return HoistLogical(*binary);
  }
  if (binary != nullptr && binary->isCommaOp() && IsCollective(binary->getRHS())) {
    Hoist(*binary->getLHS());
    WhileLive([&] { Emit({exprs_.Discard(*binary->getLHS())}); });
    exprs_.hoisted().operands[&Stripped(*binary->getLHS())] = {};
    return Hoist(*binary->getRHS());
  }
  const std::vector<const Expr*> operands = InOrderOfEvaluation(inner);
  for (auto operand = operands.begin(); operand != operands.end(); ++operand) {
    Hoist(**operand);
    const auto overtakes = [&](const Expr* later) {
      return IsCollective(later) && effects_.Of(**operand).ConflictsWith(effects_.Of(*later));
    };
    if (std::any_of(operand + 1, operands.end(), overtakes)) {
      const Code value = Evaluate({*operand})[0];
      exprs_.hoisted().operands[&Stripped(**operand)] = value;
    }
  }
  const auto* call = dyn_cast<clang::CallExpr>(&inner);
  const clang::FunctionDecl* callee = call != nullptr ? CalleeOf(*call) : nullptr;
  if (callee != nullptr && effects_.Of(*callee).has_barrier) HoistCall(*call, *callee);
  if (effects_.IsLockstep(inner)) HoistLockstep(inner);
}

std::vector<Code> FunctionPrinter::Evaluate(const std::vector<const Expr*>& operands) {
  std::vector<Code> results;
  WhileLive([&] {
    Steps steps;
    for (const Expr* operand : operands) {
      const std::optional<clang::APValue> value = Evaluated(context_, *operand);
      results.push_back(
          value && operand->isPRValue() && !exprs_.loops_threads()
              ? Literal(types_, *value, operand->getType())
              : exprs_.Spill(exprs_.Operand(*operand), OperandType(context_, *operand), steps));
    }
    Emit(steps);
  });
  return results;
}

void FunctionPrinter::HoistChoice(const Expr& whole, const clang::ConditionalOperator& choice) {
  const QualType type = OperandType(context_, whole);
  const Code result = type->isVoidType() ? Code() : exprs_.Temporary(type, exprs_.Unknowns(type));
  const auto branch = [&](const Expr& arm) {
    Hoist(arm);
    WhileLive([&] {
      if (type->isVoidType()) return Emit({exprs_.Discard(arm)});
      const Code value = whole.isGLValue() ? exprs_.Operand(arm) : exprs_.RValue(arm);
      exprs_.Unify(Loaded(result).slots, value.slots);
      Emit({Infix(result, "=", value)});
    });
  };
  if (const auto known = Evaluated(context_, *choice.getCond())) {
    branch(known->getInt().getBoolValue() ? *choice.getTrueExpr() : *choice.getFalseExpr());
  } else {
    Hoist(*choice.getCond());
    BothBranches(
        exprs_.Condition(*choice.getCond()), [&] { branch(*choice.getTrueExpr()); },
        [&] { branch(*choice.getFalseExpr()); });
  }
  exprs_.hoisted().operands[&whole] = type->isVoidType() ? result : Loaded(result);
}

void FunctionPrinter::HoistLogical(const clang::BinaryOperator& operation) {
  const Code result = exprs_.Temporary(operation.getType(), {});
  const auto take = [&](const Expr& side) {
    Hoist(side);
    WhileLive([&] { Emit({Infix(result, "=", exprs_.RValue(side))}); });
  };
  take(*operation.getLHS());
  BothBranches(
      operation.getOpcode() == clang::BO_LAnd ? result : Prefixed("!", result),
      [&] { take(*operation.getRHS()); }, nullptr);
  exprs_.hoisted().operands[&operation] = Loaded(result);
}

// All threads make the call, but only the live ones evaluate its arguments and use its result.
void FunctionPrinter::HoistCall(const clang::CallExpr& call, const clang::FunctionDecl& callee) {
  const auto* member = dyn_cast<clang::MemberExpr>(call.getCallee()->IgnoreParenImpCasts());
  if (member != nullptr && !isa<clang::CXXMemberCallExpr>(call)) {
    Hoist(*member->getBase());
    WhileLive([&] { Emit({exprs_.Discard(*member->getBase())}); });
  }
  std::vector<Code> arguments = Evaluate(InOrderOfEvaluation(call));
  if (InOrderOfEvaluation(call) != OperandsOf(call)) std::ranges::reverse(arguments);
  if (exprs_.loops_threads()) return CallOnArrays(call, callee, arguments);
  Code result;
  if (IsIntrinsic(callee)) {
    result = exprs_.Collective(callee.getNameAsString(), arguments, {live_});
  } else {
    arguments.push_back({live_});
    result = exprs_.Invoke({.function = &callee, .predicated = true}, arguments);
  }
  Steps steps;
  if (call.getType()->isVoidType()) {
    steps.push_back(std::exchange(result, {}));
  } else {
    result = exprs_.Spill(result, callee.getReturnType(), steps);
  }
  Emit(steps);
  exprs_.hoisted().operands[&call] = result;
}

void FunctionPrinter::CallOnArrays(const clang::CallExpr& call, const clang::FunctionDecl& callee,
                                   std::vector<Code> arguments) {
  arguments.push_back({live_});
  Code result;
  if (!call.getType()->isVoidType()) {
    result =
        Loaded(exprs_.Temporary(callee.getReturnType(), exprs_.Unknowns(callee.getReturnType())));
    arguments.push_back({result.text});
  }
  std::ranges::transform(arguments, arguments.begin(), ArrayOf);
  const Code made = IsIntrinsic(callee)
                        ? exprs_.CollectiveOnArrays(callee.getNameAsString(), arguments)
                        : exprs_.Invoke({.function = &callee, .predicated = true}, arguments);
  exprs_.Unify(result.slots, made.slots);
  made.text.empty() ? Barrier() : Emit({made});
  exprs_.hoisted().operands[&call] = result;
}

// No lane makes the access before all have done what precedes it, or goes on before all have.
void FunctionPrinter::HoistLockstep(const Expr& access) {
  Barrier();
  Code value;
  WhileLive([&] {
    Steps steps;
    value = exprs_.Spill(exprs_.RValue(access), access.getType().getUnqualifiedType(), steps);
    Emit(steps);
  });
  Barrier();
  exprs_.hoisted().values[&access] = value;
}

void FunctionPrinter::Barrier() {
  // A comment is enough to keep two loops over the threads apart.
  const std::string barrier =
      exprs_.loops_threads() ? "// barrier" : *FindPattern("__syncthreads", TypeKind::kAny) + ";";
  if (lines_.empty() || !lines_.back().ends_with(barrier)) Line(barrier);
}

}  // namespace encke::kernels::to_opencl
