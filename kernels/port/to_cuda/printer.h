// Prints a kernel, and all that it reaches, as CUDA C++.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/port/common/ast_util.h"
#include "kernels/port/common/original.h"
#include "kernels/port/to_cuda/code.h"
#include "kernels/port/to_cuda/overloads.h"
#include "kernels/port/to_cuda/type_printer.h"

namespace encke::kernels::to_cuda {

struct PrintResult {
  std::string entry;
  Overloads overloads;
  // Types, constants, functions and the kernel, each after what it uses.
  std::string code;
  // The kernel returns at once in threads past the global size, so the grid may be rounded up.
  bool guarded = false;
  bool forbids_contraction = false;
  bool uses_int128 = false;
  bool uses_designators = false;
  uint64_t static_local_bytes = 0;
  uint64_t reserved_shared_bytes = 0;
};

// One recursive descent over Clang's tree, which refuses whatever it does not know. Its methods are
// grouped below by the file that defines them.
class Printer {
 public:
  Printer(const Original& original, Diagnostics& diag) : original_(original), diag_(diag) {}

  PrintResult Print() &&;

 private:
  // A selection of a vector's lanes. Swizzles of swizzles are composed into one.
  struct Swizzle {
    Code vector;
    std::vector<uint32_t> lanes;
    bool is_volatile = false;
  };

  [[noreturn]] void Refuse(absl::string_view construct) const { diag_.Refuse(construct); }

  // printer.cc: the kernel, and the functions and variables, which are printed on first use.
  std::string Kernel();
  std::string KernelParameter(const clang::ParmVarDecl& parameter, std::string& prologue);
  std::string PlaceLocalMemory();
  std::string FunctionName(const clang::FunctionDecl& definition);
  std::string ConstantName(const clang::VarDecl& variable);
  Code Reference(const clang::DeclRefExpr& reference);
  std::string Variable(const clang::VarDecl& variable, bool jumped_over);

  // statements.cc: blocks and control flow. `depth` is the level of indentation.
  void Statement(const Stmt& statement, int depth, std::string& out);
  void BlockContents(const Stmt& body, int depth, std::string& out);
  std::string Block(const Stmt& body, int depth);
  void Declarations(const clang::DeclStmt& group, bool jumped_over, int depth, std::string& out);
  std::string If(const clang::IfStmt& choice, int depth);
  void For(const clang::ForStmt& loop, const std::string& pragma, int depth, std::string& out);
  void Labelled(const Stmt& statement, int depth, std::string& out);
  void Attributed(const clang::AttributedStmt& statement, int depth, std::string& out);

  // expressions.cc: operators and conversions.
  // An integer may have another type than in C, where C++'s implicit conversion is equivalent.
  Code Expression(const Expr& expression);
  // Gives the expression exactly its type in C, as overloads, templates and braced lists need.
  Code ExactlyTyped(const Expr& expression);
  std::string Argument(const Expr& value) { return ExactlyTyped(value).As(Code::kInfix); }
  Code Dispatch(const Expr& expression);
  Code Cast(const clang::CastExpr& cast);
  Code PointerCast(const clang::CastExpr& cast);
  Code Unary(const clang::UnaryOperator& operation);
  Code Binary(const clang::BinaryOperator& operation);
  Code ShiftCount(const clang::BinaryOperator& shift);
  Code Conditional(const clang::ConditionalOperator& choice);
  Code Subscript(const clang::ArraySubscriptExpr& subscript);

  // swizzles.cc: reading and writing the lanes of vectors.
  Swizzle SwizzleOf(const Expr& expression);
  static Code ReadSwizzle(const Swizzle& swizzle);
  Code Load(const Expr& source);
  Code AssignVector(const Expr& target, const std::string& symbol, NumericType numeric,
                    const Code& value);
  Code StepVector(const clang::UnaryOperator& step);

  // constants.cc: literals and initialisers.
  Code Integer(const llvm::APSInt& value, QualType type, bool hexadecimal = false);
  Code Real(const llvm::APFloat& value, QualType type);
  Code Literal(const Expr& literal);
  // Returns the value of a number or a vector as a literal, if it is constant.
  std::optional<Code> Fold(const Expr& expression);
  // With `constant` the text calls no function, as CUDA demands at file scope.
  std::string Initialiser(const Expr& value, bool constant);
  std::string Aggregate(const clang::InitListExpr& list, bool constant);
  std::string VectorLiteral(const clang::InitListExpr& list);

  // calls.cc: calls of the source's own functions, and of OpenCL's built-ins.
  Code Call(const clang::CallExpr& call);
  Code BarrierOrFence(const clang::CallExpr& call, const std::string& name);
  Code PrintfCall(const clang::CallExpr& call);
  std::optional<std::string> BuiltIn(const clang::FunctionDecl& function);

  const Original& original_;
  Diagnostics& diag_;
  clang::ASTContext& context_ = original_.context;
  Names names_{context_.Idents};
  TypePrinter types_{diag_, names_};
  PrintResult result_;
  const clang::FunctionDecl* function_ = nullptr;
  // Each declaration whose printing has begun, and whether it has finished.
  std::map<const clang::Decl*, bool> finished_;
  uint64_t constant_bytes_ = 0;
  std::string constants_;
  std::string functions_;
};

}  // namespace encke::kernels::to_cuda
