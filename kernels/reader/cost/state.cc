#include <utility>

#include "clang/AST/StmtCXX.h"
#include "kernels/reader/cost/trip_count.h"
#include "kernels/reader/cost/walker.h"

namespace encke::kernels::cost {
namespace {

// Any more of a loop's variables are unknown in it.
constexpr size_t kMaxLoopVariables = 32;

const clang::VarDecl* TargetOf(const clang::Stmt& statement) {
  const clang::Expr* target = nullptr;
  if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&statement)) {
    if (binary->isAssignmentOp()) target = binary->getLHS()->IgnoreParens();
  } else if (const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(&statement)) {
    if (unary->isIncrementDecrementOp()) target = unary->getSubExpr()->IgnoreParens();
  }
  const auto* name = llvm::dyn_cast_or_null<clang::DeclRefExpr>(target);
  return name != nullptr ? llvm::dyn_cast<clang::VarDecl>(name->getDecl()) : nullptr;
}

}  // namespace

bool Walk::TakeStep() {
  if (++steps_ <= kMaxSteps && depth_ < kMaxDepth) return true;
  skipped_code_ = true;
  return false;
}

Walk::Flow Walk::Run(const clang::Stmt* statement) {
  if (statement == nullptr || !TakeStep()) return Flow::kOnward;
  ++depth_;
  const Flow flow = RunByKind(*statement);
  --depth_;
  return flow;
}

Walk::Flow Walk::RunByKind(const clang::Stmt& statement) {
  if (llvm::isa<clang::BreakStmt>(statement)) return Flow::kLeaves;
  if (llvm::isa<clang::ContinueStmt>(statement)) return Flow::kContinues;
  if (const auto* exit = llvm::dyn_cast<clang::ReturnStmt>(&statement)) {
    Return(Evaluate(exit->getRetValue()));
    return Flow::kLeaves;
  }
  if (const auto* branch = llvm::dyn_cast<clang::IfStmt>(&statement)) {
    Run(branch->getInit());
    Run(branch->getConditionVariableDeclStmt());
    return Branch(
        Evaluate(branch->getCond()), [&] { return Run(branch->getThen()); },
        [&] { return Run(branch->getElse()); });
  }
  if (const auto* expression = llvm::dyn_cast<clang::Expr>(&statement)) {
    Evaluate(expression);
  } else if (const auto* declarations = llvm::dyn_cast<clang::DeclStmt>(&statement)) {
    for (const clang::Decl* declaration : declarations->decls()) {
      if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration)) Declare(*variable);
    }
  } else if (const auto* choice = llvm::dyn_cast<clang::SwitchStmt>(&statement)) {
    Switch(*choice);
  } else if (llvm::isa<clang::GotoStmt, clang::IndirectGotoStmt>(statement)) {
    skipped_code_ = true;
  } else if (const auto* assembly = llvm::dyn_cast<clang::AsmStmt>(&statement)) {
    tally_.AddOperations(1);
    for (const clang::Expr* output : assembly->outputs()) {
      variables_.Assign(Evaluate(output).variable, Quantity::Unknown());
    }
  } else if (!RunIfLoop(statement)) {
    for (const clang::Stmt* child : statement.children()) {
      if (const Flow flow = Run(child); flow != Flow::kOnward) return flow;
    }
  }
  return Flow::kOnward;
}

bool Walk::RunIfLoop(const clang::Stmt& statement) {
  if (const auto* counted = llvm::dyn_cast<clang::ForStmt>(&statement)) {
    Run(counted->getInit());
    Repeat({counted->getCond(), counted->getBody(), counted->getInc(),
            counted->getConditionVariableDeclStmt()});
  } else if (const auto* plain = llvm::dyn_cast<clang::WhileStmt>(&statement)) {
    Repeat({plain->getCond(), plain->getBody(), nullptr, plain->getConditionVariableDeclStmt()});
  } else if (const auto* inverted = llvm::dyn_cast<clang::DoStmt>(&statement)) {
    Repeat({.test = inverted->getCond(), .body = inverted->getBody(), .tests_last = true});
  } else if (const auto* range = llvm::dyn_cast<clang::CXXForRangeStmt>(&statement)) {
    Run(range->getInit());
    Run(range->getRangeStmt());
    Run(range->getBeginStmt());
    Run(range->getEndStmt());
    Repeat({range->getCond(), range->getBody(), range->getInc(), range->getLoopVarStmt()});
  } else {
    return false;
  }
  return true;
}

void Walk::Declare(const clang::VarDecl& variable) {
  if (variable.hasLocalStorage()) Bind(variable, Evaluate(variable.getInit()));
}

// The last return stands for all, as the earlier ones tend to be guards.
void Walk::Return(const Value& value) {
  std::optional<Value>& result = frames_.back().result;
  const bool differs =
      result && (result->number.guessed() || (result->number - value.number).constant() != 0);
  result = Value{value.number.Guessed(differs), value.points_to, value.lives_in, nullptr,
                 differs ? nullptr : value.condition};
}

Walk::Trial Walk::Try(llvm::function_ref<Flow()> code) {
  Trial trial;
  const size_t mark = variables_.Mark();
  std::swap(tally_, trial.tally);
  std::swap(exits_, trial.exits);
  trial.flow = code();
  std::swap(tally_, trial.tally);
  std::swap(exits_, trial.exits);
  trial.changes = variables_.Undo(mark);
  // Merging what it did takes time too.
  steps_ += trial.changes.size() + trial.tally.terms() + tally_.terms() / 4;
  if (!TakeStep()) trial.changes.clear();
  return trial;
}

Walk::Flow Walk::Branch(const Value& test, llvm::function_ref<Flow()> if_true,
                        llvm::function_ref<Flow()> if_false) {
  if (test.fixed()) return test.fixed() != 0 ? if_true() : if_false();
  const Condition condition = ConditionOf(test);
  const Condition opposite = ConditionOf(Not(test));
  Trial first = Try(if_true);
  Trial second = Try(if_false);
  tally_.Add(first.tally.Times(ShareOf(condition, first, second)));
  tally_.Add(second.tally.Times(ShareOf(opposite, second, first)));
  if (!first.exits.empty() || !second.exits.empty()) AddLimits(Limits(1), exits_);
  if (first.flow == second.flow) {
    for (const auto& [variable, value] : first.changes) {
      second.changes.insert({variable, *variables_.Find(variable)});
    }
    for (const auto& [variable, value] : second.changes) {
      const Value& if_taken =
          first.changes.insert({variable, *variables_.Find(variable)}).first->second;
      variables_.Assign(variable, Either(condition, if_taken, value));
    }
    return first.flow;
  }
  const bool first_stays = first.flow < second.flow;
  if (std::max(first.flow, second.flow) == Flow::kLeaves) {
    AddLimits(first_stays ? condition.when_true : condition.when_false, exits_);
  }
  for (const auto& [variable, value] : (first_stays ? first : second).changes) {
    variables_.Assign(variable, value);
  }
  return std::min(first.flow, second.flow);
}

// How much of an arm counts. A guard is passed, and a loop is left only once.
Quantity Walk::ShareOf(const Condition& condition, const Trial& taken, const Trial& other) const {
  if (taken.flow < other.flow) return 1;
  if (taken.flow != other.flow && taken.flow == Flow::kLeaves && frames_.back().open_loops > 0) {
    return 0;
  }
  if (condition.few_pass) return *condition.few_pass;
  if (condition.few_fail) return 1 - *condition.few_fail;
  return taken.flow == other.flow && other.tally.empty() ? 1 : 0.5;
}

// Counts the mean of the cases.
void Walk::Switch(const clang::SwitchStmt& choice) {
  Run(choice.getInit());
  Run(choice.getConditionVariableDeclStmt());
  Evaluate(choice.getCond());
  if (choice.getBody() == nullptr) return;
  int cases = 0;
  const Trial all = Try([&] {
    for (const clang::Stmt* child : choice.getBody()->children()) {
      if (llvm::isa_and_nonnull<clang::SwitchCase>(child)) ++cases;
      Run(child);
    }
    return Flow::kOnward;
  });
  tally_.Add(all.tally.Times(1.0 / std::max(cases, 1)));
  for (const auto& change : all.changes) variables_.Assign(change.first, Quantity::Unknown());
}

void Walk::FindAssigned(const clang::Stmt* statement, Assigned& assigned) {
  if (statement == nullptr || !TakeStep()) return;
  const clang::VarDecl* target = TargetOf(*statement);
  if (variables_.Find(target) != nullptr) assigned.insert(target);
  ++depth_;
  for (const clang::Stmt* child : statement->children()) FindAssigned(child, assigned);
  --depth_;
}

// Follows one turn with an unknown for each variable that changes, and learns from it how many
// turns there are and what the unknowns are on average. So nested loops are followed only once.
void Walk::Repeat(const Loop& loop) {
  Assigned assigned;
  FindAssigned(loop.test, assigned);
  FindAssigned(loop.step, assigned);
  FindAssigned(loop.body, assigned);
  const uint64_t outer_serial = Quantity::Unknown().serial();
  std::vector<LoopVariable> followed;
  Tally first_test;
  const auto test = [&] {
    Run(loop.declaration);
    if (loop.test != nullptr) AddLimits(ConditionOf(Evaluate(loop.test)).when_true, exits_);
  };
  ++frames_.back().open_loops;
  const Trial turn = Try([&] {
    for (const clang::VarDecl* variable : assigned) {
      const Quantity current = Quantity::Unknown();
      if (followed.size() < kMaxLoopVariables) {
        followed.push_back({variables_.Find(variable)->number, current});
      }
      variables_.Assign(variable, current);
    }
    if (!loop.tests_last) test();
    first_test = tally_;
    if (Run(loop.body) == Flow::kLeaves) AddLimits(Limits(1), exits_);
    Run(loop.step);
    if (loop.tests_last) test();
    for (size_t i = 0; i < followed.size(); ++i) {
      followed[i].next = variables_.Find(assigned[i])->number;
      steps_ += followed[i].next.terms();
    }
    return Flow::kOnward;
  });
  --frames_.back().open_loops;

  for (const Limit& limit : turn.exits) steps_ += limit.margin.terms() * followed.size() / 4;
  const LoopCount count(followed, outer_serial, turn.exits, loop.tests_last);
  tally_.Add(first_test.Substitute(count.means()));
  tally_.Add(turn.tally.Substitute(count.means()).Times(count.trips()));
  for (const auto& [variable, value] : turn.changes) {
    variables_.Assign(variable, Value{.points_to = value.points_to});
  }
  for (size_t i = 0; i < followed.size(); ++i) {
    variables_.Assign(assigned[i], count.FinalValue(followed[i]));
  }
}

}  // namespace encke::kernels::cost
