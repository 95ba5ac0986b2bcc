// Counts a kernel's operations and traffic, by following its code once with symbolic values.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "clang/AST/ASTContext.h"
#include "clang/AST/ExprCXX.h"
#include "encke/v1/kernel.pb.h"
#include "kernels/reader/cost/tally.h"
#include "kernels/reader/cost/values.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SetVector.h"

namespace encke::kernels::cost {

class Walk {
 public:
  // `kernel` is a definition, with sound parameters. Its body may have errors.
  static v1::Cost CostOf(const clang::FunctionDecl& kernel);

 private:
  // A step is about one node of the tree. Calls are given up first, to leave some for the kernel.
  static constexpr int64_t kMaxSteps = 150'000;
  static constexpr int64_t kMaxStepsForCalls = 100'000;
  static constexpr int kMaxDepth = 1000;

  enum class Flow { kOnward, kContinues, kLeaves };

  // What a piece of code would do, if it ran.
  struct Trial {
    Flow flow = Flow::kOnward;
    Tally tally;
    Variables::Changes changes;
    Limits exits;
  };

  struct Loop {
    const clang::Expr* test;
    const clang::Stmt* body;
    const clang::Expr* step = nullptr;
    // Runs before the test.
    const clang::Stmt* declaration = nullptr;
    bool tests_last = false;
  };

  struct Frame {
    const clang::FunctionDecl* function;
    Space object = Space::kRegister;
    std::optional<Value> result;
    int open_loops = 0;
  };

  using Assigned = llvm::SetVector<const clang::VarDecl*>;

  explicit Walk(const clang::ASTContext& context) : context_(context) {}

  // statements.cc
  bool TakeStep();
  Flow Run(const clang::Stmt* statement);
  Flow RunByKind(const clang::Stmt& statement);
  bool RunIfLoop(const clang::Stmt& statement);
  void Declare(const clang::VarDecl& variable);
  void Return(const Value& value);
  Trial Try(llvm::function_ref<Flow()> code);
  Flow Branch(const Value& test, llvm::function_ref<Flow()> if_true,
              llvm::function_ref<Flow()> if_false);
  Quantity ShareOf(const Condition& condition, const Trial& taken, const Trial& other) const;
  void Switch(const clang::SwitchStmt& choice);
  void FindAssigned(const clang::Stmt* statement, Assigned& assigned);
  void Repeat(const Loop& loop);

  // expressions.cc
  Value Evaluate(const clang::Expr* expression);
  Value EvaluateByKind(const clang::Expr& expression);
  Value EvaluateParts(const clang::Expr& expression);
  Value Named(const clang::ValueDecl& declaration);
  Value Part(const clang::Expr& whole, const clang::Expr& part);
  Value Convert(const clang::CastExpr& cast);
  Value Unary(const clang::UnaryOperator& operation);
  Value Binary(const clang::BinaryOperator& operation);
  Value Combine(clang::BinaryOperatorKind kind, const Value& left, const Value& right,
                clang::QualType type);
  Value Choose(const clang::ConditionalOperator& choice);
  Value Load(Value place, clang::QualType type);
  Value Store(const Value& place, const Value& value, const clang::Expr& assignment);

  // calls.cc
  Value Call(const clang::CallExpr& call);
  Value Construct(const clang::CXXConstructExpr& construction);
  Value Fetch(const clang::Expr* expression);
  Value Enter(const clang::FunctionDecl* callee, llvm::ArrayRef<Value> arguments, Space object);
  void Bind(const clang::VarDecl& variable, Value value);

  const clang::ASTContext& context_;
  Variables variables_;
  Tally tally_;
  // What the breaks and returns met so far ask of the innermost loop.
  Limits exits_;
  std::vector<Frame> frames_;
  int64_t steps_ = 0;
  int depth_ = 0;
  bool skipped_code_ = false;
};

}  // namespace encke::kernels::cost
