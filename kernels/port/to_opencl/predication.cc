// FunctionPrinter: predication, which keeps all threads of a block together at barriers.
#include "kernels/port/to_opencl/constant_loop.h"
#include "kernels/port/to_opencl/function_printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

// Whether the statement contains one of the kind T, outside any expression.
template <typename T>
bool Contains(const Stmt* statement) {
  return isa<T>(statement) ||
         (!isa<Expr>(statement) && llvm::any_of(ChildrenOf(*statement), Contains<T>));
}

// Whether the statement contains a continue, or with `breaks` a break, of an enclosing loop.
bool JumpsOut(const Stmt* statement, bool breaks) {
  if (isa<clang::BreakStmt>(statement)) return breaks;
  if (isa<clang::ContinueStmt>(statement)) return true;
  if (isa<Expr>(statement) || LoopOf(*statement)) return false;
  return llvm::any_of(ChildrenOf(*statement), [&](const Stmt* child) {
    return JumpsOut(child, breaks && !isa<clang::SwitchStmt>(statement));
  });
}

// Whether the statement reads, or else writes, in lockstep outside any function.
bool HasLockstep(const Effects& effects, const Stmt* statement, bool write) {
  if (statement == nullptr) return false;
  return (effects.IsLockstep(*statement) && (TargetOf(*statement) != nullptr) == write) ||
         llvm::any_of(ChildrenOf(*statement),
                      [&](const Stmt* child) { return HasLockstep(effects, child, write); });
}

}  // namespace

void FunctionPrinter::Leave() {
  if (live_block_ == nullptr) return Line("return;");
  if (live_block_->label.empty()) live_block_->label = scopes_.Hoisted("rejoin");
  Line(live_ + " = false;");
  Line(absl::StrCat("goto ", live_block_->label, ";"));
}

Code FunctionPrinter::Live(const Code& condition) { return Infix({live_}, "&&", condition); }

std::string FunctionPrinter::NewFlag(const std::string& wanted, const Code& initial) {
  if (exprs_.loops_threads()) {
    std::string flag = exprs_.ThreadArray(context_.BoolTy, wanted, {});
    EmitForAll({Infix({flag}, "=", initial)});
    return flag;
  }
  std::string flag = scopes_.Hoisted(wanted);
  Line(absl::StrCat("bool ", flag, " = ", initial.As(Prec::kAssignment), ";"));
  return flag;
}

void FunctionPrinter::EmitForAll(const Steps& steps) {
  InThreadLoop([&] { Emit(steps); });
}

void FunctionPrinter::InThreadLoop(const std::function<void()>& print) {
  if (!exprs_.loops_threads()) return print();
  std::vector<std::string> body;
  lines_.swap(body);
  print();
  lines_.swap(body);
  if (!body.empty()) AddThreadLoop(lines_, body, indent_);
}

// With loops over the threads no variable is declared between the loops, and braces would only keep
// two loops from being joined.
void FunctionPrinter::InScope(const std::function<void()>& print) {
  if (exprs_.loops_threads()) return print();
  Open("");
  print();
  Close();
}

// Only a loop over the threads gains from a variable that stays inside it.
bool FunctionPrinter::MayOutliveBlock(const clang::VarDecl& variable) {
  if (!exprs_.loops_threads() || live_block_->own.empty()) return true;
  const auto only_names = [&](const Stmt* statement) { return OnlyNames(*statement, variable); };
  const auto uses = [&](const Stmt* statement) {
    return effects_.Of(*statement).reads.contains(&variable);
  };
  return !live_block_->later.empty() &&
         (!variable.getType()->isScalarType() || effects_.Escapes(&variable) ||
          !llvm::all_of(live_block_->own, only_names) || llvm::any_of(live_block_->later, uses));
}

void FunctionPrinter::PredicatedBody(const Stmt& body) {
  std::vector<const Stmt*> statements = ChildrenOf(body);
  const bool loops = exprs_.loops_threads();
  if (!statements.empty() && isa<clang::ReturnStmt>(statements.back()))
    last_return_ = statements.back();
  if (is_kernel_) {
    const auto stays = [&](const Stmt* statement) {
      return !loops && !Contains<clang::ReturnStmt>(statement) &&
             statement != unit_.analysis().convergence.first_branching;
    };
    const auto first = std::ranges::find_if_not(statements, stays);
    std::for_each(statements.begin(), first, [&](const Stmt* statement) { Statement(statement); });
    statements.erase(statements.begin(), first);
    if (!loops)
      Line("// A thread that returns, or skips a branch, must still come to the barriers.");
    live_ = NewFlag("live", {"true"});
    EmitForAll(exprs_.parameter_copies());
  } else if (loops) {
    const std::string entered = scopes_.Hoisted("entered");
    predication_parameters_ = {absl::StrCat("uchar ", entered, "[]")};
    // Anything but an early return leaves the flags as they were.
    const bool returns_early = llvm::any_of(statements, [&](const Stmt* statement) {
      return statement != last_return_ && Contains<clang::ReturnStmt>(statement);
    });
    live_ = returns_early ? NewFlag("live", {OfThread(entered)}) : OfThread(entered);
  } else {
    live_ = scopes_.Hoisted("live");
    predication_parameters_ = {"bool " + live_};
  }
  const bool gives = !ResultType()->isVoidType();
  if (gives && loops) {
    const std::string name = scopes_.Hoisted("result");
    predication_parameters_.push_back(
        types_.DeclareMutable(ResultType(), name + "[]", instance_.result));
    result_ = {OfThread(name)};
  } else if (gives) {
    result_ = exprs_.Temporary(ResultType(), instance_.result, "result");
  }
  Predicated(statements, /*whole_scope=*/true);
  if (gives && !loops) Line(absl::StrCat("return ", result_.text, ";"));
}

bool FunctionPrinter::IsCollective(const Stmt* statement) {
  return statement != nullptr && effects_.Of(*statement).has_barrier;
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
  InThreadLoop([&] {
    Line(absl::StrCat("if (", live_, ") {"));
    llvm::append_range(lines_, inner);
    Line("}");
    if (!block.label.empty()) Line(block.label + ":;");
  });
}

void FunctionPrinter::Predicated(llvm::ArrayRef<const Stmt*> statements, bool whole_scope) {
  while (!statements.empty()) {
    const auto own = statements.take_until([&](const Stmt* next) { return IsCollective(next); });
    WhileLive([&] {
      if (whole_scope) {
        live_block_->own = own;
        live_block_->later = statements.drop_front(own.size());
      }
      for (const Stmt* statement : own) Statement(statement);
    });
    if (own.size() == statements.size()) return;
    Collective(*statements[own.size()]);
    statements = statements.drop_front(own.size() + 1);
  }
}

void FunctionPrinter::PredicatedContents(const Stmt* statement) {
  if (llvm::isa_and_nonnull<clang::CompoundStmt>(statement))
    return Predicated(ChildrenOf(*statement), /*whole_scope=*/true);
  Predicated({statement});
}

void FunctionPrinter::Collective(const Stmt& statement) {
  const Diagnostics::Scope scope(diag_, statement.getBeginLoc());
  const auto around = [&](const Expr* expression, const std::function<void()>& print) {
    if (expression != nullptr) Hoist(*expression);
    WhileLive(print);
    exprs_.hoisted() = {};
  };
  if (const auto* attributed = dyn_cast<clang::AttributedStmt>(&statement)) {
    Collective(*attributed->getSubStmt());
  } else if (const auto* expression = dyn_cast<Expr>(&statement)) {
    around(expression, [&] { Statement(&statement); });
  } else if (const auto* ret = dyn_cast<clang::ReturnStmt>(&statement)) {
    around(ret->getRetValue(), [&] { Statement(&statement); });
  } else if (isa<clang::DeclStmt>(statement)) {
    for (const clang::VarDecl* variable : VariablesOf(&statement)) {
      if (!variable->hasLocalStorage()) Refuse("a barrier in the initialiser of a static variable");
      around(variable->getInit(), [&] { Declare(*variable); });
    }
  } else {
    InScope([&] {
      if (const auto* choice = dyn_cast<clang::IfStmt>(&statement)) {
        CollectiveIf(*choice);
      } else if (const std::optional<Loop> loop = LoopOf(statement)) {
        CollectiveLoop(*loop);
      } else if (isa<clang::CompoundStmt>(statement)) {
        PredicatedContents(&statement);
      } else {
        Refuse("a barrier or a warp's operation within a switch, which some threads may skip,");
      }
    });
  }
}

void FunctionPrinter::BothBranches(const Code& condition, const std::function<void()>& first,
                                   const std::function<void()>& second) {
  const Code other = {NewFlag("live_elsewhere", Live(Prefixed("!", condition)))};
  EmitForAll({Infix({live_}, "&=", Prefixed("!", other))});
  InScope(first);
  if (!second) return EmitForAll({Infix({live_}, "|=", other)});
  const Code done = {NewFlag("live_after", {live_})};
  EmitForAll({Infix({live_}, "=", other)});
  InScope(second);
  EmitForAll({Infix({live_}, "|=", done)});
}

Code FunctionPrinter::CollectiveCondition(const Expr& condition) {
  Hoist(condition);
  Code rest = exprs_.Condition(condition);
  exprs_.hoisted() = {};
  return rest;
}

void FunctionPrinter::CollectiveIf(const clang::IfStmt& choice) {
  Predicated({choice.getInit(), choice.getConditionVariableDeclStmt()});
  if (const auto known = KnownBranch(context_, choice)) return PredicatedContents(*known);
  const auto print = [&](const Stmt* branch) -> std::function<void()> {
    if (branch == nullptr) return nullptr;
    return [this, branch] { PredicatedContents(branch); };
  };
  const Code condition = CollectiveCondition(*choice.getCond());
  // A barrier waits for the threads that end without one, so those go first.
  if (choice.getElse() != nullptr && !effects_.Of(*choice.getElse()).waits_for_block &&
      effects_.Of(*choice.getThen()).waits_for_block) {
    return BothBranches(Prefixed("!", condition), print(choice.getElse()), print(choice.getThen()));
  }
  BothBranches(condition, print(choice.getThen()), print(choice.getElse()));
}

// The loop goes on while any thread is live in it, which costs a count of them in each round.
void FunctionPrinter::CollectiveLoop(const Loop& loop) {
  if (!JumpsOut(loop.body, /*breaks=*/true) && IsConstantLoop(context_, effects_, loop)) {
    return LoopStatement(loop, "", /*predicated=*/true);
  }
  // The warp that would end the wait may come after this loop.
  if (HasLockstep(effects_, loop.condition, /*write=*/false) &&
      !HasLockstep(effects_, loop.body, /*write=*/true) &&
      !effects_.Of(*loop.body).waits_for_block &&
      (loop.step == nullptr || !effects_.Of(*loop.step).Writes())) {
    Refuse("a loop that waits for another warp to write volatile memory");
  }
  Predicated(loop.setup);
  const bool continues = JumpsOut(loop.body, /*breaks=*/false);
  const llvm::SaveAndRestore left(break_flag_, NewFlag("left_loop", {"false"}));
  const llvm::SaveAndRestore waiting(continue_flag_,
                                     continues ? NewFlag("ended_round", {"false"}) : "");
  const auto test = [&] {
    if (loop.condition == nullptr) return;
    const Code fails = Live(Prefixed("!", CollectiveCondition(*loop.condition)));
    EmitForAll({Infix({break_flag_}, "|=", fails), Infix({live_}, "&=", {"!" + break_flag_})});
  };
  if (!loop.tests_last) test();
  Open(exprs_.loops_threads() ? absl::StrCat("while (", exprs_.AnyLive({live_}).text, ")")
                              : absl::StrCat("for (; ", exprs_.CountThreads({live_}).text, "; ",
                                             StepWithBarrier(""), ")"));
  InScope([&] {
    Predicated({loop.range_variable});
    PredicatedContents(loop.body);
  });
  if (continues)
    EmitForAll({Infix({live_}, "|=", {continue_flag_}), {continue_flag_ + " = false"}});
  Predicated({loop.step});
  test();
  Close();
  EmitForAll({Infix({live_}, "=", {break_flag_})});
}

}  // namespace encke::kernels::to_opencl
