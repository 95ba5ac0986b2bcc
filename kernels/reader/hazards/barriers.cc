#include "kernels/reader/hazards/barriers.h"

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/str_cat.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Expr.h"
#include "clang/AST/Stmt.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/scan.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::hazards {
namespace {

using clang::Expr;
using clang::Stmt;

constexpr size_t kMaxSteps = 1'000'000;
constexpr int kMaxCallDepth = 64;
constexpr char kBarrierBuiltIns[] =
    "barrier* work_group_* sub_group_* intel_sub_* async_work_group_* wait_group_events*";
constexpr char kVaryingBuiltIns[] =
    "get_local_id* get_global_id* get_local_linear_id* get_global_linear_id* get_sub_group_local_* "
    "atom*";

bool IsBuiltInAmong(const clang::FunctionDecl& function, absl::string_view patterns) {
  return IsBuiltIn(function) && MatchesPattern(function.getNameAsString(), patterns);
}

// The variable that an lvalue names or is a part of. Null if it is reached through a pointer.
const clang::VarDecl* RootOf(const Expr* lvalue) {
  lvalue = lvalue->IgnoreParenImpCasts();
  if (const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(lvalue)) {
    return llvm::dyn_cast<clang::VarDecl>(name->getDecl());
  }
  const Expr* base = nullptr;
  if (const auto* element = llvm::dyn_cast<clang::ArraySubscriptExpr>(lvalue)) {
    base = element->getBase();
  } else if (const auto* member = llvm::dyn_cast<clang::MemberExpr>(lvalue)) {
    base = member->getBase();
  } else if (const auto* lanes = llvm::dyn_cast<clang::ExtVectorElementExpr>(lvalue)) {
    base = lanes->getBase();
  }
  const bool direct = base != nullptr && !base->IgnoreParenImpCasts()->getType()->isPointerType();
  return direct ? RootOf(base) : nullptr;
}

// A compiler evaluates such an operand of ?: unconditionally, and so needs no branch for it.
bool IsPlainValue(const Expr* value) {
  return llvm::isa<clang::DeclRefExpr, clang::IntegerLiteral, clang::FloatingLiteral>(
      value->IgnoreParenCasts());
}

// The single variable that the loop's header declares, if any.
const clang::VarDecl* CounterOf(const Loop& loop) {
  const auto* setup = loop.setup.empty() ? nullptr : llvm::dyn_cast<clang::DeclStmt>(loop.setup[0]);
  if (setup == nullptr || !setup->isSingleDecl()) return nullptr;
  return llvm::dyn_cast<clang::VarDecl>(setup->getSingleDecl());
}

// Returns `i` for the conditions `i` and `i < n`.
const clang::VarDecl* TestedBy(const Loop& loop) {
  if (loop.condition == nullptr) return nullptr;
  const auto* test = llvm::dyn_cast<clang::BinaryOperator>(loop.condition->IgnoreParenImpCasts());
  return RootOf(test != nullptr ? test->getLHS() : loop.condition);
}

bool Mentions(const Stmt* statement, const clang::VarDecl* variable) {
  if (statement == nullptr) return false;
  const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(statement);
  return (name != nullptr && name->getDecl() == variable) ||
         llvm::any_of(statement->children(),
                      [&](const Stmt* part) { return Mentions(part, variable); });
}

// A loop whose body ends in a branch gets several back edges.
bool EndsInOneStatement(const Loop& loop) {
  const Stmt* last = loop.step != nullptr ? loop.step : loop.body;
  while (const auto* block = llvm::dyn_cast_or_null<clang::CompoundStmt>(last)) {
    last = block->body_back();
  }
  return llvm::isa_and_nonnull<Expr>(last);
}

// Walks the kernel as if every call were inlined. A value is varying only if it visibly derives
// from a work-item's id. Any other value counts as uniform, which can only add findings.
class BarrierAnalysis {
 public:
  BarrierAnalysis(const clang::ASTContext& context, bool ported)
      : context_(context), ported_(ported) {}

  BarrierFindings Run(const clang::FunctionDecl& kernel) && {
    findings_.any = HasBarrier(kernel.getBody());
    if (findings_.any) Walk(kernel.getBody());
    CheckRegion();
    return std::move(findings_);
  }

 private:
  // The conditions since the last barrier.
  struct Region {
    bool has_varying_condition = false;
    // The latest uniform condition, other than a loop's own.
    const Stmt* uniform_condition = nullptr;
    // The latest jump in a uniform loop, to which PoCL may add barriers of its own.
    const Stmt* jump = nullptr;
    // The latest uniform loop, and how many tests of uniform loops are not constant.
    const Stmt* loop = nullptr;
    int loop_tests = 0;
    // A varying condition that may be invariant in the enclosing loop with a barrier.
    const Stmt* invariant = nullptr;
  };
  struct Frame {
    const Stmt* early_return = nullptr;
    bool result_varies = false;
    // These two describe the innermost loop around this point in the current function.
    bool in_barrier_loop = false;
    bool in_uniform_loop = false;
  };

  void Report(std::string& finding, const char* what, const Stmt& where) const {
    if (!finding.empty()) return;
    finding = absl::StrCat(what, " at ", FileAndLine(context_, where.getBeginLoc()));
  }
  void ReportUnsafe(const char* what, const Stmt& where) { Report(findings_.flow, what, where); }
  void ReportConditional(const char* what, const Stmt& where) {
    ReportUnsafe(what, where);
    // The port to OpenCL writes its jumps in forms that PoCL gets right without optimisation.
    if (!ported_ || !llvm::isa<clang::GotoStmt, clang::BreakStmt>(where) ||
        &where == region_.jump) {
      Report(findings_.conditional, what, where);
    }
  }

  bool HasBarrier(const Stmt* statement) {
    if (statement == nullptr) return false;
    if (const auto [known, added] = has_barrier_.try_emplace(statement, false); !added) {
      return known->second;
    }
    bool has_barrier =
        llvm::any_of(statement->children(), [&](const Stmt* part) { return HasBarrier(part); });
    const auto* call = llvm::dyn_cast<clang::CallExpr>(statement);
    if (const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr) {
      has_barrier |= IsBuiltInAmong(*callee, kBarrierBuiltIns) || HasBarrier(callee->getBody());
    }
    return has_barrier_[statement] = has_barrier;
  }

  std::optional<bool> Constant(const Expr* condition) const {
    bool value = false;
    const bool known = condition != nullptr && !condition->HasSideEffects(context_) &&
                       condition->EvaluateAsBooleanCondition(value, context_);
    return known ? std::optional(value) : std::nullopt;
  }

  // Walks a condition on which the code branches. Returns whether it varies.
  bool WalkCondition(const Expr* condition) {
    if (condition == nullptr || Constant(condition)) return false;
    condition = condition->IgnoreParenImpCasts();
    const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(condition);
    if (unary != nullptr && unary->getOpcode() == clang::UO_LNot)
      return WalkCondition(unary->getSubExpr());
    const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(condition);
    if (binary != nullptr && binary->isLogicalOp()) {
      if (HasBarrier(binary->getRHS())) ReportConditional("the barrier under a condition", *binary);
      const bool first = WalkCondition(binary->getLHS());
      return WalkCondition(binary->getRHS()) || first;
    }
    const bool varies = Walk(condition);
    region_.has_varying_condition |= varies;
    if (!varies) region_.uniform_condition = condition;
    if (varies && !Mentions(condition, barrier_loop_counter_)) region_.invariant = condition;
    // LLVM may hoist such a test out of the loop, after which only some work-items run the loop.
    if (varies && in_counted_loop_ && !Mentions(condition, counter_)) {
      ReportUnsafe("barriers beside a loop that has the condition", *condition);
    }
    return varies;
  }

  bool WalkBranch(const Stmt& choice, const Expr* condition, const Stmt* then,
                  const Stmt* otherwise) {
    if (const std::optional<bool> known = Constant(condition)) {
      return Walk(*known ? then : otherwise);
    }
    if (HasBarrier(then) || HasBarrier(otherwise))
      ReportConditional("the barrier under a condition", choice);
    const bool varies = WalkCondition(condition);
    const llvm::SaveAndRestore divergent(divergent_, divergent_ || varies);
    const bool first = Walk(then);
    return Walk(otherwise) || first || varies;
  }

  void CheckRegion() {
    if (!region_.has_varying_condition || region_.loop == nullptr) return;
    if (region_.jump != nullptr) {
      ReportConditional("a loop between barriers, with the jump", *region_.jump);
    } else if (region_.uniform_condition != nullptr) {
      ReportUnsafe("a loop between barriers, beside the condition", *region_.uniform_condition);
    } else if (region_.loop_tests > 1) {
      ReportUnsafe("two loops with no barrier between them, the second", *region_.loop);
    }
  }

  // A loop such as `for (int i = 0; i < 16; ++i)` needs no test before its first iteration.
  bool HasConstantBounds(const Loop& loop) const {
    const clang::VarDecl* counter = CounterOf(loop);
    if (counter == nullptr || loop.condition == nullptr) return false;
    const auto* test = llvm::dyn_cast<clang::BinaryOperator>(loop.condition->IgnoreParens());
    return Constant(counter->getInit()) && test != nullptr && test->isComparisonOp() &&
           RootOf(test->getLHS()) == counter && Constant(test->getRHS());
  }

  void AddLoop(const Stmt& loop, bool has_test) {
    region_.loop = &loop;
    region_.loop_tests += has_test ? 1 : 0;
  }

  void WalkBarrierLoop(const Stmt& statement, const Loop& loop) {
    if (within_barrier_loop_) ReportUnsafe("the inner of two loops with barriers", statement);
    const llvm::SaveAndRestore within(within_barrier_loop_, true);
    const llvm::SaveAndRestore counter(barrier_loop_counter_, TestedBy(loop));
    const bool unrolls = HasConstantBounds(loop);
    AddLoop(statement, !unrolls);
    CheckRegion();
    const Region before = std::exchange(region_, {});
    const bool simple = loop.condition != nullptr && !HasBarrier(loop.condition) &&
                        !Walk(loop.condition) && region_.uniform_condition == nullptr &&
                        !region_.has_varying_condition;
    if (!simple || !EndsInOneStatement(loop)) ReportUnsafe("the loop with a barrier", statement);
    // If the loop is unrolled, each iteration continues the region of the code before it.
    if (unrolls) {
      region_ = before;
      Walk(loop.body);
    }
    Walk(loop.body);
    Walk(loop.step);
    if (frame_.early_return != nullptr)
      ReportConditional("a barrier after the return", *frame_.early_return);
    // LLVM may copy the loop's test into its branches, if the same condition follows the loop.
    if (region_.invariant != nullptr)
      ReportUnsafe("a loop with a barrier that ends in the condition", *region_.invariant);
    const bool had_loop = region_.loop != nullptr;
    AddLoop(statement, true);
    CheckRegion();
    // The code after the loop is reached from the loop's last test, or from its first.
    if (!unrolls) region_.has_varying_condition |= before.has_varying_condition;
    // The runtime puts a barrier after the last test, so later conditions are in another region.
    if (!had_loop) region_.loop = nullptr;
  }

  void WalkLoop(const Stmt& statement, const Loop& loop) {
    for (const Stmt* step : loop.setup) Walk(step);
    const bool has_barrier =
        HasBarrier(loop.condition) || HasBarrier(loop.body) || HasBarrier(loop.step);
    const llvm::SaveAndRestore innermost(frame_.in_barrier_loop, has_barrier);
    if (loop.tests_last && Constant(loop.condition) == false) {
      Walk(loop.body);
    } else if (has_barrier) {
      WalkBarrierLoop(statement, loop);
    } else {
      const Stmt* uniform_condition = region_.uniform_condition;
      const bool varies = WalkCondition(loop.condition);
      if (!varies) AddLoop(statement, !HasConstantBounds(loop));
      // AddLoop has accounted for the loop's own condition, unless that has several parts.
      if (!varies && loop.condition != nullptr &&
          region_.uniform_condition == loop.condition->IgnoreParenImpCasts()) {
        region_.uniform_condition = uniform_condition;
      }
      const llvm::SaveAndRestore divergent(divergent_, divergent_ || varies);
      const llvm::SaveAndRestore uniform(frame_.in_uniform_loop, !varies);
      const bool counted = !varies && !HasConstantBounds(loop);
      const llvm::SaveAndRestore within(in_counted_loop_, in_counted_loop_ || counted);
      const llvm::SaveAndRestore<const clang::VarDecl*> counter(
          counter_, counted ? CounterOf(loop) : counter_);
      Walk(loop.body);
      Walk(loop.step);
    }
  }

  void SetVarying(const clang::VarDecl* variable, bool varies) {
    if (varies) {
      varying_.insert(variable);
    } else {
      varying_.erase(variable);
    }
  }

  bool WalkStore(const Expr& target, const Expr* value, bool replaces) {
    const bool address_varies = Walk(&target);
    const bool value_varies = Walk(value);
    const clang::VarDecl* root = RootOf(&target);
    const clang::LangAS space = target.getType().getAddressSpace();
    if (space == clang::LangAS::opencl_local || space == clang::LangAS::opencl_generic) {
      const bool carried =
          within_barrier_loop_ && root != nullptr && !root->getType()->isArrayType();
      if (carried || (!address_varies && !divergent_)) {
        Report(findings_.shared_store, "the store to a shared scalar", target);
      }
    } else if (root != nullptr) {
      // A store to part of an array or a struct does not show that the other parts vary.
      const bool whole = llvm::isa<clang::DeclRefExpr>(target.IgnoreParens());
      if (whole && (replaces || value_varies)) SetVarying(root, value_varies || divergent_);
    }
    return value_varies || (!replaces && address_varies);
  }

  bool WalkCall(const clang::CallExpr& call) {
    std::vector<bool> arguments;
    for (const Expr* argument : call.arguments()) arguments.push_back(Walk(argument));
    const clang::FunctionDecl* callee = call.getDirectCallee();
    if (callee == nullptr) return false;
    if (HasBarrier(&call) && frame_.early_return != nullptr) {
      ReportConditional("a barrier after the return", *frame_.early_return);
    }
    if (IsBuiltInAmong(*callee, kBarrierBuiltIns)) {
      CheckRegion();
      region_ = {};
      // Runtimes implement the other group functions with branches and loops of their own.
      if (!callee->getName().ends_with("barrier"))
        ReportUnsafe("the call that waits for the group", call);
      return false;
    }
    const clang::FunctionDecl* definition = callee->getDefinition();
    if (definition == nullptr) {
      return IsBuiltInAmong(*callee, kVaryingBuiltIns) || llvm::is_contained(arguments, true);
    }
    for (size_t i = 0; i < std::min<size_t>(arguments.size(), definition->getNumParams()); ++i) {
      SetVarying(definition->getParamDecl(i), arguments[i]);
    }
    const llvm::SaveAndRestore<Frame> frame(frame_, {});
    const llvm::SaveAndRestore depth(call_depth_, call_depth_ + 1);
    Walk(definition->getBody());
    return frame_.result_varies;
  }

  bool WalkParts(const Stmt& statement) {
    bool varies = false;
    for (const Stmt* part : statement.children()) varies |= Walk(part);
    return varies;
  }

  bool WalkExpression(const Expr& expression) {
    if (const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(&expression)) {
      return varying_.contains(llvm::dyn_cast<clang::VarDecl>(name->getDecl()));
    }
    if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&expression)) return WalkCall(*call);
    if (llvm::isa<clang::UnaryExprOrTypeTraitExpr>(expression)) return false;
    if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&expression)) {
      if (binary->isLogicalOp()) return WalkCondition(binary);
      if (binary->isAssignmentOp()) {
        return WalkStore(*binary->getLHS(), binary->getRHS(), !binary->isCompoundAssignmentOp());
      }
    }
    const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(&expression);
    if (unary != nullptr && unary->isIncrementDecrementOp()) {
      return WalkStore(*unary->getSubExpr(), nullptr, false);
    }
    const auto* choice = llvm::dyn_cast<clang::AbstractConditionalOperator>(&expression);
    if (choice == nullptr) return WalkParts(expression);
    if (llvm::isa<clang::BinaryConditionalOperator>(choice))
      ReportUnsafe("the operator ?:", *choice);
    if (IsPlainValue(choice->getTrueExpr()) && IsPlainValue(choice->getFalseExpr())) {
      return WalkParts(expression);
    }
    return WalkBranch(*choice, choice->getCond(), choice->getTrueExpr(), choice->getFalseExpr());
  }

  // For an expression, returns whether its value varies.
  bool Walk(const Stmt* statement) {
    if (statement == nullptr) return false;
    if (++steps_ > kMaxSteps || call_depth_ > kMaxCallDepth) {
      ReportConditional("code that is too tangled to follow", *statement);
      Report(findings_.shared_store, "code that is too tangled to follow", *statement);
      return false;
    }
    if (const auto* expression = llvm::dyn_cast<Expr>(statement))
      return WalkExpression(*expression);
    if (llvm::isa<clang::DeclStmt>(statement)) {
      for (const clang::VarDecl* variable : VariablesOf(statement)) {
        // Every work-item that sees the variable has run this, so only the value can vary.
        SetVarying(variable, Walk(variable->getInit()));
      }
    } else if (const auto* choice = llvm::dyn_cast<clang::IfStmt>(statement)) {
      WalkBranch(*choice, choice->getCond(), choice->getThen(), choice->getElse());
    } else if (const auto* cases = llvm::dyn_cast<clang::SwitchStmt>(statement)) {
      if (HasBarrier(cases->getBody())) ReportConditional("the barrier in a switch", *cases);
      const llvm::SaveAndRestore divergent(divergent_,
                                           WalkCondition(cases->getCond()) || divergent_);
      Walk(cases->getBody());
    } else if (const std::optional<Loop> loop = LoopOf(*statement)) {
      WalkLoop(*statement, *loop);
    } else if (const auto* exit = llvm::dyn_cast<clang::ReturnStmt>(statement)) {
      frame_.result_varies |= Walk(exit->getRetValue());
      frame_.early_return = exit;
      if (frame_.in_uniform_loop) region_.jump = exit;
    } else if (llvm::isa<clang::BreakStmt, clang::ContinueStmt>(statement)) {
      if (frame_.in_barrier_loop)
        ReportConditional("the jump in a loop with a barrier", *statement);
      if (frame_.in_uniform_loop) region_.jump = statement;
    } else if (llvm::isa<clang::GotoStmt, clang::IndirectGotoStmt, clang::AsmStmt>(statement)) {
      ReportConditional("barriers beside the jump", *statement);
      if (frame_.in_uniform_loop) region_.jump = statement;
    } else {
      WalkParts(*statement);
    }
    return false;
  }

  const clang::ASTContext& context_;
  const bool ported_;
  BarrierFindings findings_;
  std::unordered_map<const Stmt*, bool> has_barrier_;
  std::unordered_set<const clang::VarDecl*> varying_;
  Region region_;
  Frame frame_;
  // Only some work-items reach this point.
  bool divergent_ = false;
  // A loop with a barrier encloses this point, in this function or in a caller.
  bool within_barrier_loop_ = false;
  const clang::VarDecl* barrier_loop_counter_ = nullptr;
  // This point is in a uniform loop that has no barrier and whose bounds are not constant.
  bool in_counted_loop_ = false;
  const clang::VarDecl* counter_ = nullptr;
  int call_depth_ = 0;
  size_t steps_ = 0;
};

}  // namespace

BarrierFindings ExamineBarriers(const clang::FunctionDecl& kernel, bool ported) {
  return BarrierAnalysis(kernel.getASTContext(), ported).Run(kernel);
}

}  // namespace encke::kernels::hazards
