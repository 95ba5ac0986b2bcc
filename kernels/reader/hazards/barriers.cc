#include "kernels/reader/hazards/barriers.h"

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "absl/strings/str_cat.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Expr.h"
#include "clang/AST/Stmt.h"
#include "kernels/reader/place.h"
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
  return IsBuiltIn(function) && FitsPattern(function.getNameAsString(), patterns);
}

// The variable of which this is the whole, an element or a member. Null for what a pointer reaches.
const clang::VarDecl* RootOf(const Expr* place) {
  place = place->IgnoreParenImpCasts();
  if (const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(place)) {
    return llvm::dyn_cast<clang::VarDecl>(name->getDecl());
  }
  const Expr* base = nullptr;
  if (const auto* element = llvm::dyn_cast<clang::ArraySubscriptExpr>(place)) {
    base = element->getBase();
  } else if (const auto* member = llvm::dyn_cast<clang::MemberExpr>(place)) {
    base = member->getBase();
  } else if (const auto* lanes = llvm::dyn_cast<clang::ExtVectorElementExpr>(place)) {
    base = lanes->getBase();
  }
  const bool direct = base != nullptr && !base->IgnoreParenImpCasts()->getType()->isPointerType();
  return direct ? RootOf(base) : nullptr;
}

// A compiler works such a value out whether it is wanted or not, and so needs no branch for it.
bool IsPlainValue(const Expr* value) {
  return llvm::isa<clang::DeclRefExpr, clang::IntegerLiteral, clang::FloatingLiteral>(
      value->IgnoreParenCasts());
}

struct LoopParts {
  const Stmt* setup = nullptr;
  const Expr* condition = nullptr;
  const Expr* step = nullptr;
  const Stmt* body = nullptr;
  bool tests_last = false;
};

std::optional<LoopParts> PartsOf(const Stmt& statement) {
  if (const auto* loop = llvm::dyn_cast<clang::ForStmt>(&statement)) {
    return LoopParts{loop->getInit(), loop->getCond(), loop->getInc(), loop->getBody()};
  }
  if (const auto* loop = llvm::dyn_cast<clang::WhileStmt>(&statement)) {
    return LoopParts{.condition = loop->getCond(), .body = loop->getBody()};
  }
  if (const auto* loop = llvm::dyn_cast<clang::DoStmt>(&statement)) {
    return LoopParts{.condition = loop->getCond(), .body = loop->getBody(), .tests_last = true};
  }
  return std::nullopt;
}

// The one variable that its head declares, if any.
const clang::VarDecl* CounterOf(const LoopParts& loop) {
  const auto* setup = llvm::dyn_cast_or_null<clang::DeclStmt>(loop.setup);
  if (setup == nullptr || !setup->isSingleDecl()) return nullptr;
  return llvm::dyn_cast<clang::VarDecl>(setup->getSingleDecl());
}

// As `i` in the conditions `i` and `i < n`.
const clang::VarDecl* TestedBy(const LoopParts& loop) {
  if (loop.condition == nullptr) return nullptr;
  const auto* test = llvm::dyn_cast<clang::BinaryOperator>(loop.condition->IgnoreParenImpCasts());
  return RootOf(test != nullptr ? test->getLHS() : loop.condition);
}

bool Names(const Stmt* statement, const clang::VarDecl* variable) {
  if (statement == nullptr) return false;
  const auto* name = llvm::dyn_cast<clang::DeclRefExpr>(statement);
  return (name != nullptr && name->getDecl() == variable) ||
         llvm::any_of(statement->children(),
                      [&](const Stmt* part) { return Names(part, variable); });
}

// Otherwise the branches at the end of its body become several ways back to its head.
bool EndsInOneStatement(const LoopParts& loop) {
  const Stmt* last = loop.step != nullptr ? loop.step : loop.body;
  while (const auto* block = llvm::dyn_cast_or_null<clang::CompoundStmt>(last)) {
    last = block->body_back();
  }
  return llvm::isa_and_nonnull<Expr>(last);
}

// Goes through the kernel as if every call were inlined. A value "varies" if it is seen to come
// from a work-item's id. Where that is in doubt it does not, which can only add findings.
class ShapeProver {
 public:
  explicit ShapeProver(const clang::ASTContext& context) : context_(context) {}

  BarrierFindings Run(const clang::FunctionDecl& kernel) && {
    findings_.any = Waits(kernel.getBody());
    if (findings_.any) Walk(kernel.getBody());
    CheckStretch();
    return std::move(findings_);
  }

 private:
  // The conditions since the last barrier.
  struct Stretch {
    // One on which work-items differ.
    bool differs = false;
    // One on which they may agree, other than a loop's own.
    const Stmt* agreed = nullptr;
    // The latest loop that the group runs in step, and how many such tests are not constant.
    const Stmt* loop = nullptr;
    int loop_tests = 0;
    // One on which they differ, and that may be the same in every round of the loop with a barrier.
    const Stmt* invariant = nullptr;
  };
  struct Frame {
    const Stmt* early_return = nullptr;
    bool result_varies = false;
    // The innermost loop around this point, in this function, has a barrier.
    bool in_waiting_loop = false;
    // Or it has a condition on which the group agrees.
    bool in_agreed_loop = false;
  };

  void Note(std::string& finding, const char* what, const Stmt& where) const {
    if (!finding.empty()) return;
    finding = absl::StrCat(what, " at ", PlaceOf(context_, where.getBeginLoc()));
  }
  void Unsafe(const char* what, const Stmt& where) { Note(findings_.flow, what, where); }

  bool Waits(const Stmt* statement) {
    if (statement == nullptr) return false;
    if (const auto [known, added] = waits_.try_emplace(statement, false); !added) {
      return known->second;
    }
    bool waits = llvm::any_of(statement->children(), [&](const Stmt* part) { return Waits(part); });
    const auto* call = llvm::dyn_cast<clang::CallExpr>(statement);
    if (const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr) {
      waits |= IsBuiltInAmong(*callee, kBarrierBuiltIns) || Waits(callee->getBody());
    }
    return waits_[statement] = waits;
  }

  std::optional<bool> Constant(const Expr* condition) const {
    bool value = false;
    const bool known = condition != nullptr && !condition->HasSideEffects(context_) &&
                       condition->EvaluateAsBooleanCondition(value, context_);
    return known ? std::optional(value) : std::nullopt;
  }

  // Walks a condition on which the code branches. Returns whether it varies.
  bool Test(const Expr* condition) {
    if (condition == nullptr || Constant(condition)) return false;
    condition = condition->IgnoreParenImpCasts();
    const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(condition);
    if (unary != nullptr && unary->getOpcode() == clang::UO_LNot) return Test(unary->getSubExpr());
    const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(condition);
    if (binary != nullptr && binary->isLogicalOp()) {
      if (Waits(binary->getRHS())) Unsafe("the barrier under a condition", *binary);
      const bool first = Test(binary->getLHS());
      return Test(binary->getRHS()) || first;
    }
    const bool varies = Walk(condition);
    stretch_.differs |= varies;
    if (!varies) stretch_.agreed = condition;
    if (varies && !Names(condition, waiting_counter_)) stretch_.invariant = condition;
    // LLVM may move such a test out of the loop, which is then one that only some work-items run.
    if (varies && in_counted_loop_ && !Names(condition, counter_)) {
      Unsafe("barriers beside a loop that has the condition", *condition);
    }
    return varies;
  }

  bool Choose(const Stmt& choice, const Expr* condition, const Stmt* then, const Stmt* otherwise) {
    if (const std::optional<bool> known = Constant(condition)) {
      return Walk(*known ? then : otherwise);
    }
    if (Waits(then) || Waits(otherwise)) Unsafe("the barrier under a condition", choice);
    const bool varies = Test(condition);
    const llvm::SaveAndRestore apart(apart_, apart_ || varies);
    const bool first = Walk(then);
    return Walk(otherwise) || first || varies;
  }

  void CheckStretch() {
    if (!stretch_.differs || stretch_.loop == nullptr) return;
    if (stretch_.agreed != nullptr) {
      Unsafe("a loop between barriers, beside the condition", *stretch_.agreed);
    } else if (stretch_.loop_tests > 1) {
      Unsafe("two loops with no barrier between them, the second", *stretch_.loop);
    }
  }

  // As in `for (int i = 0; i < 16; ++i)`, which needs no test before its first round.
  bool HasConstantBounds(const LoopParts& loop) const {
    const clang::VarDecl* counter = CounterOf(loop);
    if (counter == nullptr || loop.condition == nullptr) return false;
    const auto* test = llvm::dyn_cast<clang::BinaryOperator>(loop.condition->IgnoreParens());
    return Constant(counter->getInit()) && test != nullptr && test->isComparisonOp() &&
           RootOf(test->getLHS()) == counter && Constant(test->getRHS());
  }

  void AddLoop(const Stmt& loop, bool has_test) {
    stretch_.loop = &loop;
    stretch_.loop_tests += has_test ? 1 : 0;
  }

  void WaitingLoop(const Stmt& statement, const LoopParts& loop) {
    if (within_waiting_loop_) Unsafe("the inner of two loops with barriers", statement);
    const llvm::SaveAndRestore within(within_waiting_loop_, true);
    const llvm::SaveAndRestore counter(waiting_counter_, TestedBy(loop));
    const bool unrolls = HasConstantBounds(loop);
    AddLoop(statement, !unrolls);
    CheckStretch();
    const Stretch before = std::exchange(stretch_, {});
    const bool simple = loop.condition != nullptr && !Waits(loop.condition) &&
                        !Walk(loop.condition) && stretch_.agreed == nullptr && !stretch_.differs;
    if (!simple || !EndsInOneStatement(loop)) Unsafe("the loop with a barrier", statement);
    // If it is unrolled, each round follows on from the code before it.
    if (unrolls) {
      stretch_ = before;
      Walk(loop.body);
    }
    Walk(loop.body);
    Walk(loop.step);
    if (frame_.early_return != nullptr) Unsafe("a barrier after the return", *frame_.early_return);
    // LLVM may copy the loop's test into its branches, if the same condition follows the loop.
    if (stretch_.invariant != nullptr)
      Unsafe("a loop with a barrier that ends in the condition", *stretch_.invariant);
    const bool had_loop = stretch_.loop != nullptr;
    AddLoop(statement, true);
    CheckStretch();
    // What follows is reached from the loop's last test, or from its first.
    if (!unrolls) stretch_.differs |= before.differs;
    // The runtime puts a barrier after the last test, so later conditions are not beside it.
    if (!had_loop) stretch_.loop = nullptr;
  }

  void Loop(const Stmt& statement, const LoopParts& loop) {
    Walk(loop.setup);
    const bool waits = Waits(loop.condition) || Waits(loop.body) || Waits(loop.step);
    const llvm::SaveAndRestore innermost(frame_.in_waiting_loop, waits);
    if (loop.tests_last && Constant(loop.condition) == false) {
      Walk(loop.body);
    } else if (waits) {
      WaitingLoop(statement, loop);
    } else {
      const Stmt* agreed = stretch_.agreed;
      const bool varies = Test(loop.condition);
      if (!varies) AddLoop(statement, !HasConstantBounds(loop));
      // Its own condition has been counted, unless that has several parts.
      if (!varies && loop.condition != nullptr &&
          stretch_.agreed == loop.condition->IgnoreParenImpCasts()) {
        stretch_.agreed = agreed;
      }
      const llvm::SaveAndRestore apart(apart_, apart_ || varies);
      const llvm::SaveAndRestore in_step(frame_.in_agreed_loop, !varies);
      const bool counted = !varies && !HasConstantBounds(loop);
      const llvm::SaveAndRestore within(in_counted_loop_, in_counted_loop_ || counted);
      const llvm::SaveAndRestore<const clang::VarDecl*> counter(
          counter_, counted ? CounterOf(loop) : counter_);
      Walk(loop.body);
      Walk(loop.step);
    }
  }

  void Set(const clang::VarDecl* variable, bool varies) {
    if (varies) {
      varying_.insert(variable);
    } else {
      varying_.erase(variable);
    }
  }

  bool Store(const Expr& target, const Expr* value, bool replaces) {
    const bool place_varies = Walk(&target);
    const bool value_varies = Walk(value);
    const clang::VarDecl* root = RootOf(&target);
    const clang::LangAS space = target.getType().getAddressSpace();
    if (space == clang::LangAS::opencl_local || space == clang::LangAS::opencl_generic) {
      const bool carried =
          within_waiting_loop_ && root != nullptr && !root->getType()->isArrayType();
      if (carried || (!place_varies && !apart_)) {
        Note(findings_.shared_store, "the store to a shared scalar", target);
      }
    } else if (root != nullptr) {
      // Of an array or a struct, the other parts are not known to vary.
      const bool whole = llvm::isa<clang::DeclRefExpr>(target.IgnoreParens());
      if (whole && (replaces || value_varies)) Set(root, value_varies || apart_);
    }
    return value_varies || (!replaces && place_varies);
  }

  bool Call(const clang::CallExpr& call) {
    std::vector<bool> arguments;
    for (const Expr* argument : call.arguments()) arguments.push_back(Walk(argument));
    const clang::FunctionDecl* callee = call.getDirectCallee();
    if (callee == nullptr) return false;
    if (Waits(&call) && frame_.early_return != nullptr) {
      Unsafe("a barrier after the return", *frame_.early_return);
    }
    if (IsBuiltInAmong(*callee, kBarrierBuiltIns)) {
      CheckStretch();
      stretch_ = {};
      // A runtime writes the others with branches and loops of its own.
      if (!callee->getName().ends_with("barrier"))
        Unsafe("the call that waits for the group", call);
      return false;
    }
    const clang::FunctionDecl* definition = callee->getDefinition();
    if (definition == nullptr) {
      return IsBuiltInAmong(*callee, kVaryingBuiltIns) || llvm::is_contained(arguments, true);
    }
    for (size_t i = 0; i < std::min<size_t>(arguments.size(), definition->getNumParams()); ++i) {
      Set(definition->getParamDecl(i), arguments[i]);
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
    if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&expression)) return Call(*call);
    if (llvm::isa<clang::UnaryExprOrTypeTraitExpr>(expression)) return false;
    if (const auto* binary = llvm::dyn_cast<clang::BinaryOperator>(&expression)) {
      if (binary->isLogicalOp()) return Test(binary);
      if (binary->isAssignmentOp()) {
        return Store(*binary->getLHS(), binary->getRHS(), !binary->isCompoundAssignmentOp());
      }
    }
    const auto* unary = llvm::dyn_cast<clang::UnaryOperator>(&expression);
    if (unary != nullptr && unary->isIncrementDecrementOp()) {
      return Store(*unary->getSubExpr(), nullptr, false);
    }
    const auto* choice = llvm::dyn_cast<clang::AbstractConditionalOperator>(&expression);
    if (choice == nullptr) return WalkParts(expression);
    if (llvm::isa<clang::BinaryConditionalOperator>(choice)) Unsafe("the operator ?:", *choice);
    if (IsPlainValue(choice->getTrueExpr()) && IsPlainValue(choice->getFalseExpr())) {
      return WalkParts(expression);
    }
    return Choose(*choice, choice->getCond(), choice->getTrueExpr(), choice->getFalseExpr());
  }

  // For an expression, returns whether its value varies.
  bool Walk(const Stmt* statement) {
    if (statement == nullptr) return false;
    if (++steps_ > kMaxSteps || call_depth_ > kMaxCallDepth) {
      Unsafe("code that is too tangled to follow", *statement);
      Note(findings_.shared_store, "code that is too tangled to follow", *statement);
      return false;
    }
    if (const auto* expression = llvm::dyn_cast<Expr>(statement))
      return WalkExpression(*expression);
    if (const auto* declarations = llvm::dyn_cast<clang::DeclStmt>(statement)) {
      for (const clang::Decl* declaration : declarations->decls()) {
        const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        // Every work-item that sees the variable has run this, so only the value can vary.
        if (variable != nullptr) Set(variable, Walk(variable->getInit()));
      }
    } else if (const auto* choice = llvm::dyn_cast<clang::IfStmt>(statement)) {
      Choose(*choice, choice->getCond(), choice->getThen(), choice->getElse());
    } else if (const auto* cases = llvm::dyn_cast<clang::SwitchStmt>(statement)) {
      if (Waits(cases->getBody())) Unsafe("the barrier in a switch", *cases);
      const llvm::SaveAndRestore apart(apart_, Test(cases->getCond()) || apart_);
      Walk(cases->getBody());
    } else if (const std::optional<LoopParts> loop = PartsOf(*statement)) {
      Loop(*statement, *loop);
    } else if (const auto* leave = llvm::dyn_cast<clang::ReturnStmt>(statement)) {
      frame_.result_varies |= Walk(leave->getRetValue());
      frame_.early_return = leave;
      if (frame_.in_agreed_loop) stretch_.agreed = leave;
    } else if (llvm::isa<clang::BreakStmt, clang::ContinueStmt>(statement)) {
      if (frame_.in_waiting_loop) Unsafe("the jump in a loop with a barrier", *statement);
      if (frame_.in_agreed_loop) stretch_.agreed = statement;
    } else if (llvm::isa<clang::GotoStmt, clang::IndirectGotoStmt, clang::AsmStmt>(statement)) {
      Unsafe("barriers beside the jump", *statement);
    } else {
      WalkParts(*statement);
    }
    return false;
  }

  const clang::ASTContext& context_;
  BarrierFindings findings_;
  std::unordered_map<const Stmt*, bool> waits_;
  std::unordered_set<const clang::VarDecl*> varying_;
  Stretch stretch_;
  Frame frame_;
  // Only some work-items get here.
  bool apart_ = false;
  // In this function or in a caller.
  bool within_waiting_loop_ = false;
  const clang::VarDecl* waiting_counter_ = nullptr;
  // In a loop without a barrier whose rounds the group agrees on, though they are not constant.
  bool in_counted_loop_ = false;
  const clang::VarDecl* counter_ = nullptr;
  int call_depth_ = 0;
  size_t steps_ = 0;
};

}  // namespace

BarrierFindings ExamineBarriers(const clang::FunctionDecl& kernel) {
  return ShapeProver(kernel.getASTContext()).Run(kernel);
}

}  // namespace encke::kernels::hazards
