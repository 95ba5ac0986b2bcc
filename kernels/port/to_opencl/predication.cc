// FunctionPrinter: predication, which keeps all threads of a block together at barriers.
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/function_printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kWherePredicated[] = ", where others follow a return or are under an if,";

bool MayLeave(const Stmt* statement, const Convergence& convergence) {
  if (isa<Expr>(statement)) return false;
  return isa<clang::ReturnStmt>(statement) || convergence.exits.contains(statement) ||
         llvm::any_of(ChildrenOf(*statement),
                      [&](const Stmt* child) { return MayLeave(child, convergence); });
}

// Whether the statement contains a break or a continue of an enclosing loop.
bool JumpsOut(const Stmt* statement, bool breaks = true) {
  if (isa<clang::BreakStmt>(statement)) return breaks;
  if (isa<clang::ContinueStmt>(statement)) return true;
  if (isa<Expr>(statement) || LoopOf(*statement)) return false;
  return llvm::any_of(ChildrenOf(*statement), [&](const Stmt* child) {
    return JumpsOut(child, breaks && !isa<clang::SwitchStmt>(statement));
  });
}

// Returns the call that a statement evaluates first, such as one whose result it stores or returns.
const clang::CallExpr* LeadingCall(const Stmt* statement) {
  if (const auto* declarations = llvm::dyn_cast_or_null<clang::DeclStmt>(statement)) {
    const auto* variable = dyn_cast<clang::VarDecl>(*declarations->decl_begin());
    return variable != nullptr ? LeadingCall(variable->getInit()) : nullptr;
  }
  if (const auto* ret = llvm::dyn_cast_or_null<clang::ReturnStmt>(statement)) {
    return LeadingCall(ret->getRetValue());
  }
  if (!llvm::isa_and_nonnull<Expr>(statement)) return nullptr;
  const Expr& inner = Stripped(*llvm::cast<Expr>(statement));
  if (const auto* cast = dyn_cast<clang::CastExpr>(&inner)) return LeadingCall(cast->getSubExpr());
  if (const auto* temporary = dyn_cast<clang::MaterializeTemporaryExpr>(&inner)) {
    return LeadingCall(temporary->getSubExpr());
  }
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(&inner)) {
    return LeadingCall(binary->isAssignmentOp() ? binary->getRHS() : binary->getLHS());
  }
  const auto* call = dyn_cast<clang::CallExpr>(&inner);
  return call != nullptr && TargetOf(*call) != nullptr ? LeadingCall(OperandsOf(*call)[1]) : call;
}

}  // namespace

void FunctionPrinter::Leave() {
  if (live_block_ == nullptr) return Line("return;");
  if (live_block_->label.empty()) live_block_->label = scopes_.Hoisted("rejoin");
  Line(live_ + " = false;");
  Line(absl::StrCat("goto ", live_block_->label, ";"));
}

Code FunctionPrinter::Live(const Code& condition) { return Infix({live_}, "&&", condition); }

void FunctionPrinter::PredicatedBody(const Stmt& body) {
  std::vector<const Stmt*> statements = ChildrenOf(body);
  live_ = scopes_.Hoisted("live");
  if (is_kernel_) {
    const Convergence& convergence = unit_.analysis().convergence;
    const auto stays = [&](const Stmt* statement) {
      return !MayLeave(statement, convergence) &&
             !(convergence.branches && effects_.Of(*statement).has_barrier);
    };
    const auto first = std::ranges::find_if_not(statements, stays);
    std::for_each(statements.begin(), first, [&](const Stmt* statement) { Statement(statement); });
    statements.erase(statements.begin(), first);
    Line("// A thread that returns, or skips a branch, must still come to the barriers.");
    Line(absl::StrCat("bool ", live_, " = true;"));
  }
  const bool gives = !ResultType()->isVoidType();
  if (gives) result_ = exprs_.Temporary(ResultType(), instance_.result, "result");
  Predicated(statements);
  if (gives) Line(absl::StrCat("return ", result_.text, ";"));
}

// All threads must run a statement with a barrier, or with a jump that decides the next barrier.
bool FunctionPrinter::IsCollective(const Stmt* statement) {
  return statement != nullptr && (effects_.Of(*statement).has_barrier || JumpsOut(statement));
}

void FunctionPrinter::WhileLive(const std::function<void()>& print) {
  LiveBlock block{.indent = indent_ + 1};
  std::vector<std::string> inner;
  {
    const llvm::SaveAndRestore in_block(live_block_, &block);
    const llvm::SaveAndRestore no_barriers(exprs_.in_live_block(), true);
    const llvm::SaveAndRestore deeper(indent_, block.indent);
    lines_.swap(inner);
    print();
    lines_.swap(inner);
  }
  for (const std::string& declaration : block.declarations) Line(declaration);
  if (inner.empty()) return;
  Line(absl::StrCat("if (", live_, ") {"));
  llvm::append_range(lines_, inner);
  Line("}");
  if (!block.label.empty()) Line(block.label + ":;");
}

void FunctionPrinter::Predicated(llvm::ArrayRef<const Stmt*> statements) {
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

void FunctionPrinter::PredicatedContents(const Stmt* statement) {
  if (llvm::isa_and_nonnull<clang::CompoundStmt>(statement))
    return Predicated(ChildrenOf(*statement));
  Predicated({statement});
}

void FunctionPrinter::Collective(const Stmt& statement) {
  const Diagnostics::Scope scope(diag_, statement.getBeginLoc());
  if (isa<clang::BreakStmt, clang::ContinueStmt>(statement)) return Jump(statement);
  if (const auto* attributed = dyn_cast<clang::AttributedStmt>(&statement)) {
    return Collective(*attributed->getSubStmt());
  }
  const auto* choice = dyn_cast<clang::IfStmt>(&statement);
  const std::optional<Loop> loop = LoopOf(statement);
  if (choice == nullptr && !loop && !isa<clang::CompoundStmt>(statement)) {
    return CollectiveCall(statement);
  }
  Open("");
  if (choice != nullptr) {
    CollectiveIf(*choice);
  } else if (loop) {
    CollectiveLoop(statement, *loop);
  } else {
    PredicatedContents(&statement);
  }
  Close();
}

// All threads pass through both branches, and each is live in at most one.
void FunctionPrinter::BothBranches(const clang::IfStmt& choice, const Code& condition) {
  const std::string other = scopes_.Hoisted("live_elsewhere");
  Line(absl::StrCat("bool ", other, " = ", Live(Prefixed("!", condition)).text, ";"));
  Line(absl::StrCat(live_, " = ", live_, " && !", other, ";"));
  Open("");
  PredicatedContents(choice.getThen());
  Close();
  if (choice.getElse() != nullptr) {
    const std::string done = scopes_.Hoisted("live_after");
    Line(absl::StrCat("const bool ", done, " = ", live_, ";"));
    Line(absl::StrCat(live_, " = ", other, ";"));
    Open("");
    PredicatedContents(choice.getElse());
    Close();
    return Line(absl::StrCat(live_, " = ", live_, " || ", done, ";"));
  }
  Line(absl::StrCat(live_, " = ", live_, " || ", other, ";"));
}

void FunctionPrinter::CollectiveIf(const clang::IfStmt& choice) {
  Predicated({choice.getInit(), choice.getConditionVariableDeclStmt()});
  if (const auto known = KnownBranch(context_, choice)) return PredicatedContents(*known);
  if (IsCollective(choice.getCond()))
    Refuse(absl::StrCat("a barrier in a condition", kWherePredicated));
  const Code condition = exprs_.Condition(*choice.getCond());
  if (unit_.analysis().convergence.exits.contains(&choice)) {
    const bool barrier_in_then = effects_.Of(*choice.getThen()).has_barrier;
    const Stmt* apart = barrier_in_then ? choice.getElse() : choice.getThen();
    if (IsCollective(apart)) Refuse("a jump past a barrier");
    WhileLive([&] {
      Open(
          absl::StrCat("if (", (barrier_in_then ? Prefixed("!", condition) : condition).text, ")"));
      BlockContents(apart);
      Line(live_ + " = false;");
      Close();
    });
    return PredicatedContents(barrier_in_then ? choice.getThen() : choice.getElse());
  }
  if (!JumpsOut(&choice)) return BothBranches(choice, condition);
  // The live threads agree on the condition, and the others learn it from a block-wide count.
  Open(absl::StrCat("if (", exprs_.CountThreads(Live(condition)).text, ")"));
  PredicatedContents(choice.getThen());
  if (choice.getElse() != nullptr) {
    Close("");
    Open("} else");
    PredicatedContents(choice.getElse());
  }
  Close();
}

void FunctionPrinter::CollectiveLoop(const Stmt& statement, const Loop& loop) {
  if (IsCollective(loop.condition) || IsCollective(loop.step)) {
    Refuse(absl::StrCat("a barrier in a condition", kWherePredicated));
  }
  Predicated(loop.setup);
  Code goes_on = loop.condition != nullptr ? Live(exprs_.Condition(*loop.condition)) : Code{live_};
  if (unit_.analysis().convergence.exits.contains(&statement))
    goes_on = Infix({live_}, "=", goes_on);
  const std::string test = exprs_.CountThreads(goes_on).text;
  const Code step = loop.step != nullptr ? exprs_.Discard(*loop.step) : Code();
  const std::string live_step = step.text.empty() ? "" : Live(Sequence({step}, {"1"})).text;
  Open(loop.tests_last ? "do"
                       : absl::StrCat("for (; ", test, "; ", StepWithBarrier(live_step), ")"));
  Predicated({loop.range_variable});
  PredicatedContents(loop.body);
  Close(loop.tests_last ? absl::StrCat("} while (", test, ");") : "}");
}

// All threads make the call, but only the live ones evaluate its arguments and use its result.
void FunctionPrinter::CollectiveCall(const Stmt& statement) {
  const clang::CallExpr* call = LeadingCall(&statement);
  const clang::FunctionDecl* callee = call != nullptr ? CalleeOf(*call) : nullptr;
  if (callee == nullptr || !effects_.Of(*callee).has_barrier ||
      (IsIntrinsic(*callee) && !call->getType()->isVoidType())) {
    Refuse(absl::StrCat("a barrier within an expression or a switch", kWherePredicated));
  }
  std::vector<Code> arguments;
  WhileLive([&] {
    Steps steps;
    for (const Expr* operand : OperandsOf(*call)) {
      const QualType type = operand->getType();
      const Code value = exprs_.Operand(*operand);
      if (IsIntrinsic(*callee) && !effects_.Of(*operand).Writes()) continue;
      arguments.push_back(
          exprs_.Spill(value, operand->isGLValue() ? context_.getPointerType(type) : type, steps));
    }
    Emit(steps);
  });
  arguments.push_back({live_});
  Steps steps;
  Code result = IsIntrinsic(*callee)
                    ? Code{*FindPattern("__syncthreads", TypeKind::kAny)}
                    : exprs_.Invoke({.function = callee, .predicated = true}, arguments);
  if (call->getType()->isVoidType()) {
    steps.push_back(std::exchange(result, {}));
  } else {
    result = exprs_.Spill(result, callee->getReturnType(), steps);
  }
  Emit(steps);
  exprs_.finished_calls()[call] = result;
  WhileLive([&] { Statement(&statement); });
  exprs_.finished_calls().erase(call);
}

}  // namespace encke::kernels::to_opencl
