#include "kernels/reader/cost/state.h"

#include <algorithm>
#include <utility>

#include "kernels/reader/cost/trip_count.h"

namespace encke::kernels::cost {
namespace {

// Calls stop being followed first, which leaves some steps for the kernel's own body.
constexpr int64_t kMaxSteps = 150'000;
constexpr int64_t kMaxStepsForCalls = 100'000;
constexpr int kMaxDepth = 1000;
// Variables beyond this number are treated as unknown within a loop.
constexpr size_t kMaxLoopVariables = 32;

}  // namespace

bool SymbolicState::TakeStep() {
  if (++steps_ <= kMaxSteps && depth_ < kMaxDepth) return true;
  skipped_code_ = true;
  return false;
}

SymbolicState::Trial SymbolicState::Try(llvm::function_ref<Flow()> code) {
  Trial trial;
  const size_t mark = variables_.Mark();
  std::swap(tally_, trial.tally);
  std::swap(exits_, trial.exits);
  trial.flow = code();
  std::swap(tally_, trial.tally);
  std::swap(exits_, trial.exits);
  trial.changes = variables_.Undo(mark);
  // Merging the trial's effects takes time too.
  steps_ += trial.changes.size() + trial.tally.terms() + tally_.terms() / 4;
  if (!TakeStep()) trial.changes.clear();
  return trial;
}

Flow SymbolicState::Branch(const Value& test, llvm::function_ref<Flow()> if_true,
                           llvm::function_ref<Flow()> if_false) {
  if (test.folded()) return test.folded() != 0 ? if_true() : if_false();
  const Condition condition = ConditionOf(test);
  const Condition opposite = ConditionOf(Not(test));
  Trial first = Try(if_true);
  Trial second = Try(if_false);
  tally_.Add(first.tally.Times(ShareOf(condition, first, second)));
  tally_.Add(second.tally.Times(ShareOf(opposite, second, first)));
  if (!first.exits.empty() || !second.exits.empty()) AddBounds(Bounds(1), exits_);
  if (first.flow == second.flow) {
    for (const auto& [variable, value] : first.changes) {
      second.changes.insert({variable, *variables_.Find(variable)});
    }
    for (const auto& [variable, value] : second.changes) {
      const Value& if_taken =
          first.changes.insert({variable, *variables_.Find(variable)}).first->second;
      variables_.Assign(variable, Join(condition, if_taken, value));
    }
    return first.flow;
  }
  const bool first_stays = first.flow < second.flow;
  if (std::max(first.flow, second.flow) == Flow::kExits) {
    AddBounds(first_stays ? condition.when_true : condition.when_false, exits_);
  }
  for (const auto& [variable, value] : (first_stays ? first : second).changes) {
    variables_.Assign(variable, value);
  }
  return std::min(first.flow, second.flow);
}

// The weight of one arm of a branch. An early exit is assumed not to skip the code that it guards,
// and an arm that leaves a loop is free, since it runs only once.
Quantity SymbolicState::ShareOf(const Condition& condition, const Trial& taken,
                                const Trial& other) const {
  if (taken.flow < other.flow) return 1;
  if (taken.flow != other.flow && taken.flow == Flow::kExits && frames_.back().open_loops > 0) {
    return 0;
  }
  if (condition.pass_fraction) return *condition.pass_fraction;
  if (condition.fail_fraction) return 1 - *condition.fail_fraction;
  return taken.flow == other.flow && other.tally.empty() ? 1 : 0.5;
}

void SymbolicState::Switch(llvm::function_ref<int()> run_cases) {
  int cases = 0;
  const Trial all = Try([&] {
    cases = run_cases();
    return Flow::kFallsThrough;
  });
  tally_.Add(all.tally.Times(1.0 / std::max(cases, 1)));
  for (const auto& change : all.changes) variables_.Assign(change.first, Quantity::Unknown());
}

// Executes one iteration with an unknown for each variable that changes, and derives from it the
// trip count and the mean of each unknown. A nested loop is therefore executed only once.
void SymbolicState::Loop(const Assigned& assigned, llvm::function_ref<void()> test,
                         llvm::function_ref<Flow()> body, llvm::function_ref<void()> step,
                         bool tests_last) {
  const uint64_t outer_serial = Quantity::Unknown().serial();
  std::vector<LoopVariable> followed;
  Tally first_test;
  ++frames_.back().open_loops;
  const Trial iteration = Try([&] {
    for (const clang::VarDecl* variable : assigned) {
      const Quantity current = Quantity::Unknown();
      if (followed.size() < kMaxLoopVariables) {
        followed.push_back({variables_.Find(variable)->number, current});
      }
      variables_.Assign(variable, current);
    }
    if (!tests_last) test();
    first_test = tally_;
    if (body() == Flow::kExits) AddBounds(Bounds(1), exits_);
    step();
    if (tests_last) test();
    for (size_t i = 0; i < followed.size(); ++i) {
      followed[i].next = variables_.Find(assigned[i])->number;
      steps_ += followed[i].next.terms();
    }
    return Flow::kFallsThrough;
  });
  --frames_.back().open_loops;

  for (const Bound& bound : iteration.exits) steps_ += bound.margin.terms() * followed.size() / 4;
  const TripCount count(followed, outer_serial, iteration.exits, tests_last);
  tally_.Add(first_test.Substitute(count.means()));
  tally_.Add(iteration.tally.Substitute(count.means()).Times(count.trips()));
  for (const auto& [variable, value] : iteration.changes) {
    variables_.Assign(variable, Value{.points_to = value.points_to});
  }
  for (size_t i = 0; i < followed.size(); ++i) {
    variables_.Assign(assigned[i], count.FinalValue(followed[i]));
  }
}

Value SymbolicState::Call(const clang::FunctionDecl* function, MemorySpace object,
                          llvm::function_ref<void()> body) {
  if (function == nullptr || steps_ > kMaxStepsForCalls ||
      std::ranges::count(frames_, function, &Frame::function) > 0) {
    tally_.AddGuess();
    return {};
  }
  frames_.push_back({function, object});
  Bounds callers_exits = std::exchange(exits_, {});
  body();
  exits_ = std::move(callers_exits);
  Value result = frames_.back().result.value_or(Value());
  frames_.pop_back();
  return result;
}

// The last return gives the result, since earlier ones tend to be guards.
void SymbolicState::Return(const Value& value) {
  std::optional<Value>& result = frames_.back().result;
  const bool differs =
      result && (result->number.guessed() || (result->number - value.number).constant() != 0);
  result = Value{value.number.Guessed(differs), value.points_to, value.lives_in, nullptr,
                 differs ? nullptr : value.condition};
}

v1::Cost SymbolicState::ToCost() {
  if (skipped_code_) tally_.AddGuess();
  return tally_.ToCost();
}

}  // namespace encke::kernels::cost
