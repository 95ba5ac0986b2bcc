// Prints one function: its signature and its statements. ExpressionPrinter prints the expressions.
#pragma once

#include "kernels/port/to_opencl/expression_printer.h"
#include "kernels/reader/ast.h"

namespace encke::kernels::to_opencl {

class FunctionPrinter {
 public:
  FunctionPrinter(TranslationUnit& unit, const Specialization& spec, std::string key,
                  Instance& instance)
      : unit_(unit),
        spec_(spec),
        instance_(instance),
        exprs_(unit, spec, std::move(key), instance, scopes_) {}

  std::string Print() &&;

 private:
  // An `if (live)` block that is being printed.
  struct LiveBlock {
    // Variables that later blocks may use, so they are declared before this one.
    std::vector<std::string> declarations;
    int indent;
    // The label after the block, to which a return jumps. Empty until one does.
    std::string label;
    // The block's own statements, and the rest of their scope. Both are empty if that is not known.
    llvm::ArrayRef<const Stmt*> own;
    llvm::ArrayRef<const Stmt*> later;
  };

  [[noreturn]] void Refuse(absl::string_view construct) const { diag_.Refuse(construct); }

  // function_printer.cc: ordinary statements.
  QualType ResultType() const;
  void Line(const std::string& text);
  void Emit(const Steps& steps);
  void Open(const std::string& head);
  void Close(const std::string& tail = "}");
  // Prints the statements of a block without its braces.
  void BlockContents(const Stmt* statement);
  void Statement(const Stmt* statement);
  void Jump(const Stmt& statement);
  void ExpressionStatement(const Expr& expression);
  void Declarations(const clang::DeclStmt& declarations);
  void Declare(const clang::VarDecl& variable);
  void If(const clang::IfStmt& choice);
  // For a loop that has a barrier, and whose step is empty or is skipped by some threads.
  static std::string StepWithBarrier(const std::string& step);
  // All threads run the loop, and with `predicated` only its body depends on which are live.
  void LoopStatement(const Loop& loop, const std::string& hint, bool predicated = false);
  void Switch(const clang::SwitchStmt& cases);
  void Return(const clang::ReturnStmt& ret);

  // predication.cc: for a kernel whose threads may take different ways past a barrier. A thread
  // that returns, skips a branch or leaves a loop carries on with its `live` flag false. It then
  // runs only the "collective" statements, which are those with barriers.
  void PredicatedBody(const Stmt& body);
  bool IsCollective(const Stmt* statement);
  // With `whole_scope`, what the statements declare ends with them.
  void Predicated(llvm::ArrayRef<const Stmt*> statements, bool whole_scope = false);
  void PredicatedContents(const Stmt* statement);
  void WhileLive(const std::function<void()>& print);
  void Collective(const Stmt& statement);
  // All threads pass through both branches, and each is live in at most one. `second` may be null.
  void BothBranches(const Code& condition, const std::function<void()>& first,
                    const std::function<void()>& second);
  void CollectiveIf(const clang::IfStmt& choice);
  void CollectiveLoop(const Loop& loop);
  // Hoists a condition, and returns what remains of it.
  Code CollectiveCondition(const Expr& condition);
  Code Live(const Code& condition);
  // Declares a flag of each thread, live or not, and returns it.
  std::string NewFlag(const std::string& wanted, const Code& initial);
  void EmitForAll(const Steps& steps);
  void InThreadLoop(const std::function<void()>& print);
  void InScope(const std::function<void()>& print);
  // Whether a variable that the open live block declares may be used after that block.
  bool MayOutliveBlock(const clang::VarDecl& variable);
  // Returns from the function. In a live block, clears the flag and jumps to the block's end.
  void Leave();

  // hoisting.cc: takes the barriers out of an expression, so that live threads can do the rest.
  void Hoist(const Expr& expression);
  void HoistChoice(const Expr& whole, const clang::ConditionalOperator& choice);
  void HoistLogical(const clang::BinaryOperator& operation);
  void HoistCall(const clang::CallExpr& call, const clang::FunctionDecl& callee);
  void HoistLockstep(const Expr& access);
  void CallOnArrays(const clang::CallExpr& call, const clang::FunctionDecl& callee,
                    std::vector<Code> arguments);
  // Has the live threads evaluate the operands now, and returns them.
  std::vector<Code> Evaluate(const std::vector<const Expr*>& operands);
  void Barrier();

  TranslationUnit& unit_;
  const Specialization& spec_;
  Instance& instance_;
  Diagnostics& diag_ = unit_.diag();
  TypePrinter& types_ = unit_.types();
  clang::ASTContext& context_ = diag_.context();
  Effects& effects_ = unit_.analysis().effects;
  const bool is_kernel_ = spec_.function == &unit_.analysis().original.kernel;
  Scopes scopes_{unit_.names()};
  ExpressionPrinter exprs_;
  std::map<const clang::Decl*, std::string> labels_;
  std::vector<std::string> lines_;
  int indent_ = 1;
  // The unrolling pragma for the next loop.
  std::string unroll_;
  // With predication: the open block, the variable for the return value, and the live flag's name.
  LiveBlock* live_block_ = nullptr;
  Code result_;
  std::string live_;
  std::vector<std::string> predication_parameters_;
  // A return that ends the body, after which there is nothing to skip.
  const Stmt* last_return_ = nullptr;
  // The flags that a break and a continue set, if their loop is collective.
  std::string break_flag_;
  std::string continue_flag_;
};

}  // namespace encke::kernels::to_opencl
