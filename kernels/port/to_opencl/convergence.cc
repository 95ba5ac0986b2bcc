#include "kernels/port/to_opencl/convergence.h"

#include "kernels/reader/ast.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr size_t kMaxAnalysisSteps = 1'000'000;

// Interprets a function abstractly, with one bit for each value: whether it may vary between
// threads. A load from a uniform address of shared or global memory counts as uniform, since
// otherwise the original has a data race.
class DivergenceAnalysis {
 public:
  // What the analyses of a kernel and of its callees have in common.
  struct Progress {
    Convergence result;
    size_t steps = 0;
    // The kernel's own statement that is being run.
    const Stmt* outermost = nullptr;
  };

  DivergenceAnalysis(Diagnostics& diag, Effects& effects, Progress& progress)
      : diag_(diag), effects_(effects), progress_(progress) {}

  void RunKernel(const clang::FunctionDecl& kernel) {
    body_ = kernel.getBody();
    Run(body_, true);
  }

 private:
  struct State {
    std::set<const clang::VarDecl*> varying;
    // Some threads have returned, and others not.
    bool some_returned = false;

    void Join(const State& other) {
      varying.insert(other.varying.begin(), other.varying.end());
      some_returned |= other.some_returned;
    }
    bool operator==(const State&) const = default;
  };

  // A loop or a switch: the target of a break or a continue.
  struct Target {
    bool is_loop;
    State entry;
    State jumped;
    bool diverges = false;
  };

  // Threads that returned from the kernel do not count, but those that returned from a callee do.
  bool Diverged() const { return diverged_ || (state_.some_returned && body_ == nullptr); }

  void NoteBranching() {
    if (result_.first_branching == nullptr) result_.first_branching = progress_.outermost;
  }

  void Set(const clang::VarDecl& variable, bool varies) {
    if (varies || Diverged()) {
      state_.varying.insert(&variable);
    } else {
      state_.varying.erase(&variable);
    }
  }

  bool DeclRef(const clang::DeclRefExpr& ref) {
    if (isa<clang::BindingDecl>(ref.getDecl())) return true;
    const auto* variable = dyn_cast<clang::VarDecl>(ref.getDecl());
    if (variable == nullptr || !variable->hasLocalStorage()) return effects_.Of(ref).varies;
    if (ref.refersToEnclosingVariableOrCapture()) return object_varies_;
    return effects_.Escapes(variable) || state_.varying.contains(variable);
  }

  bool Call(const Expr& call, const clang::FunctionDecl& callee) {
    const Effects::Footprint& footprint = effects_.Of(call);
    std::vector<bool> operands;
    if (const auto* plain = dyn_cast<clang::CallExpr>(&call)) {
      for (const Expr* operand : OperandsOf(*plain)) operands.push_back(Varies(operand));
    } else {
      for (const Stmt* operand : ChildrenOf(call)) operands.push_back(Varies(operand));
    }
    const bool any = llvm::is_contained(operands, true);
    // A call that Clang can evaluate at compile time has no footprint, and may be recursive.
    if (callee.isTrivial() || !(footprint.has_barrier || footprint.varies)) return any;
    if (!effects_.Of(callee).has_barrier) return any || effects_.Of(callee).varies;
    if (Diverged() && effects_.Of(callee).waits_for_block) {
      diag_.Refuse("a barrier that only some threads of a block may reach");
    }
    result_.leaves |= state_.some_returned;
    if (Diverged()) NoteBranching();
    if (IsIntrinsic(callee)) {
      result_.warps_diverge |= Diverged();
      return effects_.Of(callee).varies;
    }
    if (isa<clang::CXXConstructorDecl>(callee)) diag_.Refuse("a barrier in a constructor");
    DivergenceAnalysis inner(diag_, effects_, progress_);
    inner.diverged_ = Diverged();
    const size_t first = operands.size() - std::min<size_t>(operands.size(), callee.getNumParams());
    inner.object_varies_ = first > 0 && operands[0];
    for (size_t i = first; i < operands.size(); ++i) {
      inner.Set(*callee.getParamDecl(i - first), operands[i]);
    }
    inner.Run(callee.getBody(), false);
    return inner.result_varies_;
  }

  bool Assignment(const Expr& assignment, const Expr& target) {
    const auto* binary = dyn_cast<clang::BinaryOperator>(&assignment);
    const bool replaces = binary != nullptr && binary->getOpcode() == clang::BO_Assign &&
                          isa<clang::DeclRefExpr>(target.IgnoreParens());
    const bool varies = replaces ? Varies(binary->getRHS()) : AnyVaries(assignment);
    if (const clang::VarDecl* variable = effects_.OwningLocal(target)) Set(*variable, varies);
    return varies;
  }

  bool AnyVaries(const Stmt& parent) {
    const std::vector<const Stmt*> children = ChildrenOf(parent);
    bool varies = false;
    for (const Stmt* child : children) varies |= Varies(child);
    // An operand may be evaluated after a later one that changes it.
    if (children.size() > 1 && !effects_.Of(parent).writes.empty()) {
      for (const clang::VarDecl* read : effects_.Of(parent).reads) {
        varies |= state_.varying.contains(read);
      }
    }
    return varies;
  }

  // For &&, || and ?:, where the first operand decides whether the others are evaluated.
  bool ShortCircuit(const Stmt& parent) {
    const std::vector<const Stmt*> children = ChildrenOf(parent);
    bool varies = Varies(children[0]);
    const llvm::SaveAndRestore<bool> diverged(diverged_, diverged_ || varies);
    for (const Stmt* child : llvm::drop_begin(children)) {
      if (HasBarrier(child)) NoteBranching();
      const State before = state_;
      varies |= Varies(child);
      state_.Join(before);
    }
    return varies;
  }

  bool Varies(const Stmt* statement) {
    const auto* expression = llvm::dyn_cast_or_null<Expr>(statement);
    if (expression == nullptr) return false;
    const Diagnostics::Scope scope(diag_, expression->getExprLoc());
    if (++progress_.steps > kMaxAnalysisSteps)
      diag_.Refuse("barriers in code that is too tangled to follow");
    if (effects_.IsLockstep(*expression)) NoteBranching();
    const bool unstable =
        expression->getType().isVolatileQualified() || effects_.Escapes(expression);
    if (const auto* ref = dyn_cast<clang::DeclRefExpr>(expression)) {
      return DeclRef(*ref) || unstable;
    }
    if (isa<clang::CXXThisExpr>(expression)) return object_varies_;
    if (const Expr* target = TargetOf(*expression)) return Assignment(*expression, *target);
    if (const auto* callee = CalleeOf(*expression)) return Call(*expression, *callee) || unstable;
    const auto* binary = dyn_cast<clang::BinaryOperator>(expression);
    const bool chooses =
        isa<clang::ConditionalOperator>(expression) || (binary != nullptr && binary->isLogicalOp());
    return (chooses ? ShortCircuit(*expression) : AnyVaries(*expression)) || unstable;
  }

  bool HasBarrier(const Stmt* statement) {
    return statement != nullptr && effects_.Of(*statement).has_barrier;
  }

  bool WaitsForBlock(const Stmt* statement) {
    return statement != nullptr && effects_.Of(*statement).waits_for_block;
  }

  // The threads that skip the barriers of the kernel's last statement count as having returned.
  void Exit() {
    NoteBranching();
    state_.some_returned = true;
  }

  void RunIf(const clang::IfStmt& choice, bool last) {
    Run(choice.getInit(), false);
    Run(choice.getConditionVariableDeclStmt(), false);
    if (const auto known = KnownBranch(diag_.context(), choice)) return Run(*known, last);
    const bool varies = Varies(choice.getCond());
    const bool exits = varies && last && !diverged_ &&
                       WaitsForBlock(choice.getThen()) != WaitsForBlock(choice.getElse());
    if (exits) Exit();
    if (HasBarrier(choice.getThen()) || HasBarrier(choice.getElse())) NoteBranching();
    const State before = state_;
    State after;
    for (const Stmt* branch : {choice.getThen(), choice.getElse()}) {
      const bool apart = varies && !(exits && WaitsForBlock(branch));
      const llvm::SaveAndRestore<bool> diverged(diverged_, diverged_ || apart);
      state_ = before;
      Run(branch, last);
      after.Join(state_);
    }
    state_ = after;
  }

  // Iterates to a fixed point. A switch is run as a loop too, since a divergent jump in it also
  // affects the statements that were visited before the jump.
  void RunLoop(const Stmt& statement, const Loop& loop, bool last) {
    if (loop.condition_variable != nullptr)
      diag_.Refuse("a declaration in the condition of a loop");
    for (const Stmt* step : loop.setup) Run(step, false);
    const bool is_loop = !isa<clang::SwitchStmt>(statement);
    Target target{.is_loop = is_loop};
    targets_.push_back(&target);
    const llvm::SaveAndRestore<bool> diverged(diverged_);
    for (bool changed = true; changed;) {
      const State before = state_;
      if (Varies(loop.condition)) {
        if (is_loop && last && !diverged_ && WaitsForBlock(loop.body)) {
          Exit();
        } else {
          target.diverges = true;
        }
      }
      target.entry = state_;
      if (loop.tests_last) state_.Join(before);
      Run(loop.range_variable, false);
      Run(loop.body, false);
      state_.Join(target.jumped);
      Varies(loop.step);
      state_.Join(target.entry);
      state_.Join(before);
      changed = state_ != before || (target.diverges && !diverged_);
      diverged_ |= target.diverges;
    }
    targets_.pop_back();
  }

  void Jump(bool to_loop) {
    for (Target* target : llvm::reverse(targets_)) {
      target->jumped.Join(state_);
      target->diverges |= diverged_;
      if (target->is_loop || !to_loop) return;
    }
  }

  void RunBlock(const clang::CompoundStmt& block, bool last) {
    for (const auto* child = block.body_begin(); child != block.body_end(); ++child) {
      const auto* ret =
          child + 1 != block.body_end() ? dyn_cast<clang::ReturnStmt>(child[1]) : nullptr;
      if (&block == body_) progress_.outermost = *child;
      const bool returns = body_ != nullptr && ret != nullptr && ret->getRetValue() == nullptr;
      Run(*child, returns || (last && child + 1 == block.body_end()));
    }
  }

  // `last` says that the kernel ends after this statement.
  void Run(const Stmt* statement, bool last) {
    if (statement == nullptr) return;
    const Diagnostics::Scope scope(diag_, statement->getBeginLoc());
    if (isa<clang::GotoStmt>(statement)) diag_.Refuse("a goto in a function with a barrier");
    if (isa<Expr>(statement)) {
      Varies(statement);
    } else if (const auto* block = dyn_cast<clang::CompoundStmt>(statement)) {
      RunBlock(*block, last);
    } else if (isa<clang::DeclStmt>(statement)) {
      for (const clang::VarDecl* variable : VariablesOf(statement)) {
        Set(*variable, Varies(variable->getInit()));
      }
    } else if (const auto* choice = dyn_cast<clang::IfStmt>(statement)) {
      RunIf(*choice, last);
    } else if (const std::optional<Loop> loop = LoopOf(*statement)) {
      RunLoop(*statement, *loop, last);
    } else if (const auto* cases = dyn_cast<clang::SwitchStmt>(statement)) {
      RunLoop(*statement,
              {.setup = {cases->getInit(), cases->getConditionVariableDeclStmt()},
               .condition = cases->getCond(),
               .body = cases->getBody()},
              false);
    } else if (const auto* label = dyn_cast<clang::SwitchCase>(statement)) {
      if (targets_.back()->is_loop) diag_.Refuse("a case label inside a loop, beside a barrier");
      state_.Join(targets_.back()->entry);
      Run(label->getSubStmt(), false);
    } else if (isa<clang::BreakStmt, clang::ContinueStmt>(statement)) {
      Jump(isa<clang::ContinueStmt>(statement));
    } else if (const auto* ret = dyn_cast<clang::ReturnStmt>(statement)) {
      result_varies_ |= Varies(ret->getRetValue()) || Diverged();
      state_.some_returned |= diverged_;
    } else {
      for (const Stmt* child : ChildrenOf(*statement)) Run(child, last);
    }
  }

  Diagnostics& diag_;
  Effects& effects_;
  Progress& progress_;
  Convergence& result_ = progress_.result;
  // Null in a callee.
  const Stmt* body_ = nullptr;
  bool object_varies_ = false;
  bool result_varies_ = false;
  // The current statement may be reached by only some of the threads.
  bool diverged_ = false;
  State state_;
  std::vector<Target*> targets_;
};

}  // namespace

Convergence ProveConvergence(Diagnostics& diag, Effects& effects,
                             const clang::FunctionDecl& kernel) {
  DivergenceAnalysis::Progress progress;
  if (effects.Of(kernel).has_barrier) DivergenceAnalysis(diag, effects, progress).RunKernel(kernel);
  return progress.result;
}

}  // namespace encke::kernels::to_opencl
