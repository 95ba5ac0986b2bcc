// Prints one function. Whatever it does not know, it refuses.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "clang/AST/ASTContext.h"
#include "kernels/port/to_opencl/translation_unit.h"

namespace encke::kernels::to_opencl {

class FunctionPrinter {
 public:
  // The `key` tells this printing of the function from others, and is the same in every pass.
  FunctionPrinter(TranslationUnit& unit, const Specialization& spec, std::string key,
                  Instance& instance);

  std::string Print() &&;

 private:
  using Expr = clang::Expr;
  using Stmt = clang::Stmt;
  using QualType = clang::QualType;
  using Exprs = std::vector<const Expr*>;

  // body.cc: the function's frame.
  std::vector<std::string> Parameters();
  void BindCaptures(const clang::CXXRecordDecl& closure);
  void ConstructSubobjects(const clang::CXXConstructorDecl& constructor);
  QualType ResultType() const;
  Slots Unknowns(QualType type);
  void Unify(const Slots& first, const Slots& second);
  Code Temporary(QualType type, const Slots& contents, const std::string& name = "temporary");
  // Evaluates the value now, and gives the variable that keeps it.
  Code Spill(const Code& value, QualType type, Steps& steps);
  void Line(const std::string& text);
  void Emit(const Steps& steps);
  [[noreturn]] void Refuse(absl::string_view construct) const { diag_.Refuse(construct); }

  // expressions.cc: by what is wanted of them.
  Code RValue(const Expr& expression);
  Code LValue(const Expr& expression);
  Code Load(const Expr& lvalue);
  void CheckRead(const Code& lvalue, QualType type) const;
  Code Discard(const Expr& expression);
  Code Condition(const Expr& expression);
  // The address of a place, which is how a reference is bound, or else the value.
  Code Operand(const Expr& expression);
  // Any that must be evaluated before a later one are put in `steps`.
  std::vector<Code> Operands(const Exprs& expressions, Steps& steps,
                             const std::function<Code(const Expr&)>& print);
  Code DeclRef(const clang::DeclRefExpr& ref);
  std::optional<Code> NamedConstant(const Expr& lvalue);
  Code Number(const Expr& expression, const clang::APValue& value);
  Code Element(const clang::ArraySubscriptExpr& element);

  // operators.cc
  Code Unary(const clang::UnaryOperator& operation);
  Code Binary(const clang::BinaryOperator& operation);
  Code Assign(const Expr& assignment);
  Code CompoundAssign(const clang::CompoundAssignOperator& operation, const Code& lvalue,
                      const Code& right, Steps& steps);
  Code AssignedLValue(const Expr& assignment);
  Code Shift(const Code& left, QualType type, llvm::StringRef op, const Code& count);
  Code Conditional(const clang::ConditionalOperator& choice,
                   Code (FunctionPrinter::*print)(const Expr&));

  // casts.cc
  Code Cast(const clang::CastExpr& cast);
  Code CastLValue(const clang::CastExpr& cast);
  Code Reinterpret(const Code& pointer, QualType from, QualType to);
  Code ToBase(Code lvalue, QualType derived, const clang::CastExpr& cast);
  // Between numbers, as a GPU converts them.
  Code Convert(const Code& value, QualType from, QualType to, const std::string& rounding = "");
  // The value, less any last conversion that C would make by itself.
  Code Unconverted(const Expr& expression);

  // objects.cc
  Code Access(const Code& whole, const Subobject& part, bool is_lvalue = true);
  const Subobject& FindField(const clang::FieldDecl& field);
  Code Member(const clang::MemberExpr& member);
  Code Object(const Expr& expression);
  Code Materialize(const Expr& value);
  // Whether one expression can stand after the `=` of a declaration.
  bool CanInline(const Expr& initialiser);
  Code InlineInitialiser(const Expr& initialiser, QualType type);
  void Initialize(const Code& lvalue, QualType type, const Expr& initialiser, Steps& steps);
  void InitializeFromList(const Code& lvalue, const clang::InitListExpr& list, Steps& steps);
  void Construct(const Code& lvalue, QualType type, const clang::CXXConstructExpr& construction,
                 Steps& steps);
  void Clear(const Code& lvalue, QualType type, Steps& steps);

  // calls.cc: each gives a pointer for a function that returns a reference, unless `by_value`.
  Code Call(const clang::CallExpr& call, bool by_value = false);
  // If the callee `only_reads`, it cannot tell a number from a copy of it.
  std::vector<Code> Arguments(const Exprs& expressions, Steps& steps, bool only_reads = false);
  Code Invoke(Specialization spec, std::vector<Code> arguments);
  Code Intrinsic(const clang::CallExpr& call, const clang::FunctionDecl& callee);
  Code MappedBuiltIn(const clang::CallExpr& call, const std::string& name);
  Code GroupQuery(const clang::CallExpr& call, const std::string& name);
  Code LaunchVector(QualType type, llvm::StringRef variable);
  Code RecordFault();
  // How many threads of the block find the condition true.
  Code CountThreads(const Code& condition);

  // printf.cc
  Code Printf(const clang::CallExpr& call);

  // statements.cc
  void Statement(const Stmt* statement);
  void ExpressionStatement(const Expr& expression);
  void Jump(const Stmt& statement);
  // Without braces of its own.
  void BlockContents(const Stmt* statement);
  void Open(const std::string& head);
  void Close(const std::string& tail = "}");
  void Declarations(const clang::DeclStmt& declarations);
  void Declare(const clang::VarDecl& variable);
  Code NameVariable(const clang::VarDecl& variable);
  void If(const clang::IfStmt& choice);
  void LoopStatement(const Loop& loop, const std::string& hint);
  // The step of a loop with a barrier, for one that some threads skip or that is empty.
  static std::string StepWithBarrier(const std::string& step);
  void Switch(const clang::SwitchStmt& cases);
  void Return(const clang::ReturnStmt& ret);

  // guards.cc: for a kernel where threads may leave before a barrier, or skip one under an if.
  // Those stay, with `live` false, and take part in nothing but barriers and the jumps between
  // them.
  void PredicatedBody(const Stmt& body);
  bool IsCollective(const Stmt* statement);
  void Predicated(llvm::ArrayRef<const Stmt*> statements);
  void PredicatedContents(const Stmt* statement);
  void WhileLive(const std::function<void()>& print);
  void Collective(const Stmt& statement);
  void BothBranches(const clang::IfStmt& choice, const Code& condition);
  void CollectiveIf(const clang::IfStmt& choice);
  void CollectiveLoop(const Stmt& statement, const Loop& loop);
  void CollectiveCall(const Stmt& statement);
  Code Live(const Code& condition);
  void Leave();

  TranslationUnit& unit_;
  const Specialization& spec_;
  const std::string key_;
  Instance& instance_;
  Diagnostics& diag_;
  TypePrinter& types_;
  clang::ASTContext& context_;
  Inference& inference_;
  Effects& effects_;
  const bool is_kernel_;
  Scopes scopes_;
  size_t next_unknown_ = 0;
  std::map<const clang::Decl*, Code> variables_;
  std::map<const clang::Decl*, std::string> labels_;
  // A pointer, or empty.
  Code this_;
  std::vector<std::string> temporaries_;
  std::vector<std::string> lines_;
  int indent_ = 1;
  // Written before the next loop.
  std::string unroll_;

  struct LiveBlock {
    // Of variables that outlive the guard.
    std::vector<std::string> declarations;
    int indent;
    // Where a return goes, if there is one.
    std::string label;
  };
  LiveBlock* live_block_ = nullptr;
  std::string live_;
  Code result_;
  // Calls that all threads have made already, and what they gave.
  std::map<const Expr*, Code> finished_calls_;
};

}  // namespace encke::kernels::to_opencl
