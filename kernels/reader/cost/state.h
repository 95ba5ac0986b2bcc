// The state of the symbolic execution that counts a kernel's work, and how branches, loops and
// calls change it. It knows no syntax: walker.cc passes it each piece of code as a callback.
#pragma once

#include <optional>
#include <vector>

#include "clang/AST/Decl.h"
#include "kernels/reader/cost/tally.h"
#include "kernels/reader/cost/values.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::cost {

// How a statement ends. kExits is a `break` or a `return`.
enum class Flow { kFallsThrough, kContinues, kExits };

class SymbolicState {
 public:
  using Assigned = llvm::SetVector<const clang::VarDecl*>;

  // Spends a step, which is about one syntax node, on calling `visit`. If the steps are used up or
  // the nesting is too deep, skips the call and returns a default value.
  template <typename Visit>
  auto Descend(const Visit& visit) {
    if (!TakeStep()) return decltype(visit())();
    const llvm::SaveAndRestore<int> depth(depth_, depth_ + 1);
    return visit();
  }
  void SpendSteps(int64_t steps) { steps_ += steps; }
  void MarkIncomplete() { skipped_code_ = true; }

  Flow Branch(const Value& test, llvm::function_ref<Flow()> if_true,
              llvm::function_ref<Flow()> if_false);
  // Counts the mean of the cases. `run_cases` runs them all and returns their number.
  void Switch(llvm::function_ref<int()> run_cases);
  // `assigned` holds the variables that the loop changes. `test` calls ExitLoopUnless.
  void Loop(const Assigned& assigned, llvm::function_ref<void()> test,
            llvm::function_ref<Flow()> body, llvm::function_ref<void()> step, bool tests_last);
  void ExitLoopUnless(const Value& test) { AddBounds(ConditionOf(test).when_true, exits_); }
  // Runs `body` in a new frame. A null or recursive function counts as a guess instead.
  Value Call(const clang::FunctionDecl* function, MemorySpace object,
             llvm::function_ref<void()> body);
  void Return(const Value& value);

  Variables& variables() { return variables_; }
  Tally& tally() { return tally_; }
  MemorySpace this_points_to() const { return frames_.back().object; }
  v1::Cost ToCost();

 private:
  // What a piece of code would do if it ran.
  struct Trial {
    Flow flow = Flow::kFallsThrough;
    Tally tally;
    Variables::Changes changes;
    Bounds exits;
  };
  struct Frame {
    const clang::FunctionDecl* function;
    MemorySpace object = MemorySpace::kRegister;
    std::optional<Value> result;
    int open_loops = 0;
  };

  bool TakeStep();
  Trial Try(llvm::function_ref<Flow()> code);
  Quantity ShareOf(const Condition& condition, const Trial& taken, const Trial& other) const;

  Variables variables_;
  Tally tally_;
  // The bounds that the tests, breaks and returns seen so far put on the innermost loop.
  Bounds exits_;
  std::vector<Frame> frames_;
  int64_t steps_ = 0;
  int depth_ = 0;
  bool skipped_code_ = false;
};

}  // namespace encke::kernels::cost
