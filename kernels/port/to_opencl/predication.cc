#include "absl/strings/str_cat.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/function_printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kWhereGuarded[] = ", where others follow a return or are under an if,";

bool MayLeave(const clang::Stmt* statement, const Convergence& convergence) {
  if (llvm::isa<clang::Expr>(statement)) return false;
  return llvm::isa<clang::ReturnStmt>(statement) || convergence.exits.contains(statement) ||
         llvm::any_of(Evaluates(*statement),
                      [&](const clang::Stmt* child) { return MayLeave(child, convergence); });
}

// Whether it holds a break or a continue of a loop around it.
bool JumpsOut(const clang::Stmt* statement, bool breaks = true) {
  if (llvm::isa<clang::BreakStmt>(statement)) return breaks;
  if (llvm::isa<clang::ContinueStmt>(statement)) return true;
  if (llvm::isa<clang::Expr>(statement) || LoopOf(*statement)) return false;
  return llvm::any_of(Evaluates(*statement), [&](const clang::Stmt* child) {
    return JumpsOut(child, breaks && !llvm::isa<clang::SwitchStmt>(statement));
  });
}

// The call that a statement makes before all else, if it only stores or returns the result.
const clang::CallExpr* LeadingCall(const clang::Stmt* statement) {
  if (const auto* declarations = llvm::dyn_cast_or_null<clang::DeclStmt>(statement)) {
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(*declarations->decl_begin());
    return variable != nullptr ? LeadingCall(variable->getInit()) : nullptr;
  }
  if (const auto* leave = llvm::dyn_cast_or_null<clang::ReturnStmt>(statement)) {
    return LeadingCall(leave->getRetValue());
  }
  if (!llvm::isa_and_nonnull<clang::Expr>(statement)) return nullptr;
  const clang::Expr& bare = Bare(*llvm::cast<clang::Expr>(statement));
  if (const auto* cast = llvm::dyn_cast<clang::CastExpr>(&bare))
    return LeadingCall(cast->getSubExpr());
  if (const auto* temporary = llvm::dyn_cast<clang::MaterializeTemporaryExpr>(&bare)) {
    return LeadingCall(temporary->getSubExpr());
  }
  if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&bare)) {
    return LeadingCall(binary->isAssignmentOp() ? binary->getRHS() : binary->getLHS());
  }
  const auto* call = llvm::dyn_cast<clang::CallExpr>(&bare);
  return call != nullptr && TargetOf(*call) != nullptr ? LeadingCall(OperandsOf(*call)[1]) : call;
}

}  // namespace

void Body::Retire() {
  if (guard_ == nullptr) return Line("return;");
  if (guard_->label.empty()) guard_->label = scopes_.Hoisted("rejoin");
  Line(live_ + " = false;");
  Line(absl::StrCat("goto ", guard_->label, ";"));
}

Code Body::Live(const Code& condition) { return Infix({live_}, "&&", condition); }

void Body::GuardedBody(const Stmt& body) {
  std::vector<const Stmt*> statements = Evaluates(body);
  live_ = scopes_.Hoisted("live");
  if (kernel_) {
    const Convergence& convergence = unit_.knowledge().convergence;
    const auto stays = [&](const Stmt* statement) {
      return !MayLeave(statement, convergence) &&
             !(convergence.branches && effects_.Of(*statement).waits);
    };
    const auto first = std::ranges::find_if_not(statements, stays);
    std::for_each(statements.begin(), first, [&](const Stmt* statement) { Statement(statement); });
    statements.erase(statements.begin(), first);
    Line("// A thread that returns, or skips a branch, must still come to the barriers.");
    Line(absl::StrCat("bool ", live_, " = true;"));
  }
  const bool gives = !ResultType()->isVoidType();
  if (gives) result_ = Temporary(ResultType(), instance_.result, "result");
  Guarded(statements);
  if (gives) Line(absl::StrCat("return ", result_.text, ";"));
}

// Whether it holds a barrier, or a jump that decides which barrier comes next.
bool Body::IsCollective(const Stmt* statement) {
  return statement != nullptr && (effects_.Of(*statement).waits || JumpsOut(statement));
}

void Body::WhileLive(const std::function<void()>& print) {
  Guard guard{.indent = indent_ + 1};
  std::vector<std::string> inner;
  {
    const llvm::SaveAndRestore<Guard*> guarded(guard_, &guard);
    const llvm::SaveAndRestore<int> deeper(indent_, guard.indent);
    lines_.swap(inner);
    print();
    lines_.swap(inner);
  }
  for (const std::string& declaration : guard.declarations) Line(declaration);
  if (inner.empty()) return;
  Line(absl::StrCat("if (", live_, ") {"));
  llvm::append_range(lines_, inner);
  Line("}");
  if (!guard.label.empty()) Line(guard.label + ":;");
}

void Body::Guarded(llvm::ArrayRef<const Stmt*> statements) {
  while (!statements.empty()) {
    const auto own = statements.take_until([&](const Stmt* next) { return IsCollective(next); });
    WhileLive([&] {
      for (const Stmt* statement : own) Statement(statement);
    });
    if (own.size() == statements.size()) return;
    Collective(*statements[own.size()]);
    statements = statements.drop_front(own.size() + 1);
  }
}

void Body::GuardedInside(const Stmt* statement) {
  if (llvm::isa_and_nonnull<clang::CompoundStmt>(statement)) return Guarded(Evaluates(*statement));
  Guarded({statement});
}

void Body::Collective(const Stmt& statement) {
  const Site::Visit visit(site_, statement.getBeginLoc());
  if (llvm::isa<clang::BreakStmt, clang::ContinueStmt>(statement)) return Jump(statement);
  if (const auto* attributed = llvm::dyn_cast<clang::AttributedStmt>(&statement)) {
    return Collective(*attributed->getSubStmt());
  }
  const auto* choice = llvm::dyn_cast<clang::IfStmt>(&statement);
  const std::optional<Loop> loop = LoopOf(statement);
  if (choice == nullptr && !loop && !llvm::isa<clang::CompoundStmt>(statement)) {
    return CollectiveCall(statement);
  }
  Open("");
  if (choice != nullptr) {
    CollectiveIf(*choice);
  } else if (loop) {
    CollectiveLoop(statement, *loop);
  } else {
    GuardedInside(&statement);
  }
  Close();
}

// All threads pass through both branches, and are live in one at most.
void Body::BothBranches(const clang::IfStmt& choice, const Code& condition) {
  const std::string other = scopes_.Hoisted("live_elsewhere");
  Line(absl::StrCat("bool ", other, " = ", Live(Prefixed("!", condition)).text, ";"));
  Line(absl::StrCat(live_, " = ", live_, " && !", other, ";"));
  Open("");
  GuardedInside(choice.getThen());
  Close();
  if (choice.getElse() != nullptr) {
    const std::string done = scopes_.Hoisted("live_after");
    Line(absl::StrCat("const bool ", done, " = ", live_, ";"));
    Line(absl::StrCat(live_, " = ", other, ";"));
    Open("");
    GuardedInside(choice.getElse());
    Close();
    return Line(absl::StrCat(live_, " = ", live_, " || ", done, ";"));
  }
  Line(absl::StrCat(live_, " = ", live_, " || ", other, ";"));
}

void Body::CollectiveIf(const clang::IfStmt& choice) {
  Guarded({choice.getInit(), choice.getConditionVariableDeclStmt()});
  if (const auto known = KnownBranch(context_, choice)) return GuardedInside(*known);
  if (IsCollective(choice.getCond()))
    Refuse(absl::StrCat("a barrier in a condition", kWhereGuarded));
  const Code condition = Condition(*choice.getCond());
  if (unit_.knowledge().convergence.exits.contains(&choice)) {
    const bool then_waits = effects_.Of(*choice.getThen()).waits;
    const Stmt* apart = then_waits ? choice.getElse() : choice.getThen();
    if (IsCollective(apart)) Refuse("a jump past a barrier");
    WhileLive([&] {
      Open(absl::StrCat("if (", (then_waits ? Prefixed("!", condition) : condition).text, ")"));
      Inside(apart);
      Line(live_ + " = false;");
      Close();
    });
    return GuardedInside(then_waits ? choice.getThen() : choice.getElse());
  }
  if (!JumpsOut(&choice)) return BothBranches(choice, condition);
  // The live threads agree on the condition, and the others learn it by a count.
  Open(absl::StrCat("if (", Count(Live(condition)).text, ")"));
  GuardedInside(choice.getThen());
  if (choice.getElse() != nullptr) {
    Close("");
    Open("} else");
    GuardedInside(choice.getElse());
  }
  Close();
}

void Body::CollectiveLoop(const Stmt& statement, const Loop& loop) {
  if (IsCollective(loop.condition) || IsCollective(loop.step)) {
    Refuse(absl::StrCat("a barrier in a condition", kWhereGuarded));
  }
  Guarded(loop.setup);
  Code goes_on = loop.condition != nullptr ? Live(Condition(*loop.condition)) : Code{live_};
  if (unit_.knowledge().convergence.exits.contains(&statement))
    goes_on = Infix({live_}, "=", goes_on);
  const std::string test = Count(goes_on).text;
  const Code step = loop.step != nullptr ? Discard(*loop.step) : Code();
  const std::string live_step = step.text.empty() ? "" : Live(After({step}, {"1"})).text;
  Open(loop.tests_last ? "do" : absl::StrCat("for (; ", test, "; ", StepTogether(live_step), ")"));
  Guarded({loop.variable});
  GuardedInside(loop.body);
  Close(loop.tests_last ? absl::StrCat("} while (", test, ");") : "}");
}

// All threads make the call. Only the live ones work out its arguments, and use its result.
void Body::CollectiveCall(const Stmt& statement) {
  const clang::CallExpr* call = LeadingCall(&statement);
  const clang::FunctionDecl* callee = call != nullptr ? CalleeOf(*call) : nullptr;
  if (callee == nullptr || !effects_.Of(*callee).waits ||
      (IsPrimitive(*callee) && !call->getType()->isVoidType())) {
    Refuse(absl::StrCat("a barrier within an expression or a switch", kWhereGuarded));
  }
  std::vector<Code> arguments;
  WhileLive([&] {
    Steps steps;
    for (const Expr* operand : OperandsOf(*call)) {
      const QualType type = operand->getType();
      const Code value = Operand(*operand);
      if (IsPrimitive(*callee) && !effects_.Of(*operand).Changes()) continue;
      arguments.push_back(
          Pin(value, operand->isGLValue() ? context_.getPointerType(type) : type, steps));
    }
    Emit(steps);
  });
  Steps steps;
  Code result = IsPrimitive(*callee) ? Code{*FindRecipe("__syncthreads", Family::kAny)}
                                     : Invoke({.function = callee, .guarded = true}, arguments);
  if (call->getType()->isVoidType()) {
    steps.push_back(std::exchange(result, {}));
  } else {
    result = Pin(result, callee->getReturnType(), steps);
  }
  Emit(steps);
  made_[call] = result;
  WhileLive([&] { Statement(&statement); });
  made_.erase(call);
}

}  // namespace encke::kernels::to_opencl
