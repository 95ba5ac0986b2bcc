// Prints a kernel, and all that it reaches, as CUDA C++.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clang/AST/ASTContext.h"
#include "clang/AST/Expr.h"
#include "kernels/port/common/original.h"
#include "kernels/port/to_cuda/code.h"
#include "kernels/port/to_cuda/names.h"
#include "kernels/port/to_cuda/overloads.h"

namespace encke::kernels::to_cuda {

struct PrintResult {
  // If set, the rest is of no use.
  std::string refusal;
  std::string entry;
  Overloads overloads;
  // Types, constants, functions and the kernel, each after what it uses.
  std::string code;
  bool guarded = false;
  bool forbids_contraction = false;
  bool uses_int128 = false;
  bool uses_designators = false;
  // The first place that has a double, if any.
  std::string double_at;
  uint64_t static_local_bytes = 0;
  uint64_t reserved_shared_bytes = 0;
};

// Whatever it does not know it refuses. It then goes on, and the first refusal stands.
class Printer {
 public:
  static PrintResult Print(const Original& original);

 private:
  // Some lanes of a vector. Swizzles of swizzles are composed.
  struct Swizzle {
    Code vector;
    std::vector<uint32_t> lanes;
    bool is_volatile = false;
  };

  explicit Printer(const Original& original)
      : original_(original), context_(original.context), names_(context_.Idents) {}

  // declarations.cc
  Code Refuse(const std::string& construct);
  std::string Kernel();
  std::string KernelParameter(const clang::ParmVarDecl& parameter, std::string& prologue);
  std::string PlaceLocalMemory();
  std::string FunctionName(const clang::FunctionDecl& definition);
  std::string ConstantName(const clang::VarDecl& variable);
  Code Reference(const clang::DeclRefExpr& reference);
  std::string Variable(const clang::VarDecl& variable, bool jumped_over);

  // types.cc
  std::string Declare(clang::QualType type, const std::string& declarator);
  std::string DeclareAligned(const clang::VarDecl& variable, clang::QualType type,
                             const std::string& name);
  // Without qualifiers of its own.
  std::string Spell(clang::QualType type) { return Declare(type.getUnqualifiedType(), ""); }
  std::string BaseType(clang::QualType type);
  clang::QualType WithoutConst(clang::QualType type) const;
  // Unset unless it is a number, a vector or a pointer to one.
  std::optional<NumericType> FindNumericType(clang::QualType type) const;
  NumericType NumericTypeOf(clang::QualType type);
  void DefineRecord(const clang::RecordDecl& record, std::string& out);
  std::string Records();

  // statements.cc
  void Statement(const clang::Stmt& statement, int depth, std::string& out);
  void BlockContents(const clang::Stmt& body, int depth, std::string& out);
  std::string Block(const clang::Stmt& body, int depth);
  void Declarations(const clang::DeclStmt& group, bool jumped_over, int depth, std::string& out);
  std::string If(const clang::IfStmt& choice, int depth);
  void For(const clang::ForStmt& loop, const std::string& pragma, int depth, std::string& out);
  void Labelled(const clang::Stmt& statement, int depth, std::string& out);
  void Attributed(const clang::AttributedStmt& statement, int depth, std::string& out);

  // expressions.cc
  // An integer's type may differ from C's, where C++ converts it in the same way by itself.
  Code Expression(const clang::Expr& expression);
  // It has just the type that it has in C, as overloads, templates and braces need.
  Code ExactlyTyped(const clang::Expr& expression);
  std::string Argument(const clang::Expr& value) { return ExactlyTyped(value).As(Code::kInfix); }
  Code Dispatch(const clang::Expr& expression);
  Code Cast(const clang::CastExpr& cast);
  Code PointerCast(const clang::CastExpr& cast);
  Code Unary(const clang::UnaryOperator& operation);
  Code Binary(const clang::BinaryOperator& operation);
  Code ShiftCount(const clang::BinaryOperator& shift);
  Code Conditional(const clang::ConditionalOperator& choice);
  Code Subscript(const clang::ArraySubscriptExpr& subscript);

  // swizzles.cc
  Swizzle SwizzleOf(const clang::Expr& expression);
  static Code ReadSwizzle(const Swizzle& swizzle);
  Code Load(const clang::Expr& source);
  Code AssignVector(const clang::Expr& target, const std::string& symbol, NumericType numeric,
                    const Code& value);
  Code StepVector(const clang::UnaryOperator& step);

  // literals.cc
  Code Integer(const llvm::APSInt& value, clang::QualType type, bool hexadecimal = false);
  Code Real(const llvm::APFloat& value, clang::QualType type);
  Code Literal(const clang::Expr& literal);
  // The value of a constant number or vector.
  std::optional<Code> Fold(const clang::Expr& expression);

  // initialisers.cc
  // With `constant` it calls no function, as CUDA demands of a variable outside functions.
  std::string Initialiser(const clang::Expr& value, bool constant);
  std::string Aggregate(const clang::InitListExpr& list, bool constant);
  std::string VectorLiteral(const clang::InitListExpr& list);

  // calls.cc
  Code Call(const clang::CallExpr& call);
  Code BarrierOrFence(const clang::CallExpr& call, const std::string& name);
  Code PrintfCall(const clang::CallExpr& call);
  std::optional<std::string> BuiltIn(const clang::FunctionDecl& function);

  const Original& original_;
  clang::ASTContext& context_;
  Names names_;
  PrintResult result_;
  // Of what is being printed.
  clang::SourceLocation location_;
  const clang::FunctionDecl* function_ = nullptr;
  // Those that have been, or are being, printed. True once they have been.
  std::map<const clang::Decl*, bool> finished_;
  std::vector<const clang::RecordDecl*> records_;
  std::set<const clang::RecordDecl*> defined_records_;
  uint64_t constant_bytes_ = 0;
  std::string constants_;
  std::string functions_;
};

}  // namespace encke::kernels::to_cuda
