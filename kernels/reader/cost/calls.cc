#include <algorithm>
#include <utility>

#include "kernels/reader/cost/built_ins.h"
#include "kernels/reader/cost/walker.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::cost {
namespace {

bool FitsFormula(const clang::ASTContext& context, clang::QualType type) {
  const double bytes = BytesOf(context, type);
  return bytes <= sizeof(double) && (type->isIntegralOrEnumerationType() ||
                                     (type->isRealFloatingType() && bytes >= sizeof(float)));
}

}  // namespace

v1::Cost Walk::CostOf(const clang::FunctionDecl& kernel) {
  Walk walk(kernel.getASTContext());
  std::vector<Value> arguments(kernel.getNumParams());
  for (uint32_t i = 0; i < arguments.size(); ++i) {
    if (FitsFormula(walk.context_, kernel.getParamDecl(i)->getType())) {
      arguments[i].number = Quantity::Argument(i);
    }
  }
  walk.Enter(&kernel, arguments, Space::kRegister);
  if (walk.skipped_code_) walk.tally_.AddGuess();
  return walk.tally_.ToCost();
}

Value Walk::Call(const clang::CallExpr& call) {
  const clang::FunctionDecl* callee = call.getDirectCallee();
  const auto* method = llvm::dyn_cast_or_null<clang::CXXMethodDecl>(callee);
  const bool takes_object = method != nullptr && llvm::isa<clang::CXXOperatorCallExpr>(call);
  if (takes_object && method->isTrivial() && call.getNumArgs() == 2) {
    const Value place = Evaluate(call.getArg(0));
    return Store(place, Fetch(call.getArg(1)), call);
  }
  const bool built_in = callee != nullptr && !callee->hasBody() && IsBuiltIn(*callee);
  Space object = Space::kRegister;
  if (const auto* member = llvm::dyn_cast<clang::CXXMemberCallExpr>(&call)) {
    if (const clang::Expr* owner = member->getImplicitObjectArgument()) {
      const Value value = built_in ? Fetch(owner) : Evaluate(owner);
      object = owner->getType()->isPointerType() ? value.points_to : value.lives_in;
    }
  }
  std::vector<Value> arguments;
  for (const clang::Expr* argument : call.arguments()) {
    arguments.push_back(built_in ? Fetch(argument) : Evaluate(argument));
  }
  if (built_in) return {CallBuiltIn(call, arguments, tally_)};
  if (!takes_object || arguments.empty()) return Enter(callee, arguments, object);
  return Enter(callee, llvm::ArrayRef(arguments).drop_front(), arguments[0].lives_in);
}

Value Walk::Construct(const clang::CXXConstructExpr& construction) {
  const clang::CXXConstructorDecl* constructor = construction.getConstructor();
  const bool only_copies = constructor->isTrivial() || IsBuiltIn(*constructor);
  std::vector<Value> arguments;
  for (const clang::Expr* argument : construction.arguments()) {
    arguments.push_back(only_copies ? Fetch(argument) : Evaluate(argument));
  }
  if (!only_copies) Enter(constructor, arguments, Space::kRegister);
  return {};
}

// For what is passed by reference to code that will read it.
Value Walk::Fetch(const clang::Expr* expression) {
  const Value value = Evaluate(expression);
  return expression->isGLValue() ? Load(value, expression->getType()) : value;
}

Value Walk::Enter(const clang::FunctionDecl* callee, llvm::ArrayRef<Value> arguments,
                  Space object) {
  const clang::FunctionDecl* function = callee != nullptr ? callee->getDefinition() : nullptr;
  if (function == nullptr || steps_ > kMaxStepsForCalls ||
      std::ranges::count(frames_, function, &Frame::function) > 0) {
    tally_.AddGuess();
    return {};
  }
  for (size_t i = 0; i < function->getNumParams() && i < arguments.size(); ++i) {
    Bind(*function->getParamDecl(i), arguments[i]);
  }
  frames_.push_back({function, object});
  Limits callers_exits = std::exchange(exits_, {});
  if (const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(function)) {
    for (const clang::CXXCtorInitializer* member : constructor->inits()) Run(member->getInit());
  }
  Run(function->getBody());
  exits_ = std::move(callers_exits);
  Value result = frames_.back().result.value_or(Value());
  frames_.pop_back();
  return result;
}

void Walk::Bind(const clang::VarDecl& variable, Value value) {
  const clang::QualType type = variable.getType();
  if (!type->isReferenceType()) {
    value.lives_in = Space::kRegister;
  } else if (!type->getPointeeType().isConstQualified()) {
    // What is written through the reference is not traced back.
    variables_.Assign(value.variable, Quantity::Unknown());
  }
  value.variable = nullptr;
  variables_.Declare(&variable, value);
}

}  // namespace encke::kernels::cost
