// Prints the expressions of one function, and keeps its variables and temporaries.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/launch_variables.h"
#include "kernels/port/to_opencl/translation_unit.h"

namespace encke::kernels::to_opencl {

// One recursive descent, which refuses whatever it does not know. Its methods are grouped below by
// the file that defines them. Those that take `steps` append what must be evaluated beforehand.
class ExpressionPrinter {
 public:
  // `key` identifies this specialization of the function, and is the same in every pass.
  ExpressionPrinter(TranslationUnit& unit, const Specialization& spec, std::string key,
                    Instance& instance, Scopes& scopes)
      : unit_(unit), spec_(spec), key_(std::move(key)), instance_(instance), scopes_(scopes) {}

  // The declarations that belong at the top of the function.
  const std::vector<std::string>& temporaries() const { return temporaries_; }
  // Whether this function has loops over the threads, and so arrays for their variables.
  bool loops_threads() const { return spec_.predicated && unit_.analysis().loops_threads; }
  // For predication: the parts of the current expression that have been evaluated already.
  struct Hoisted {
    // As Operand returns them, by the Stripped expression.
    std::map<const Expr*, Code> operands;
    // The value of each lvalue that has been read, and of each assignment that has been made.
    std::map<const Expr*, Code> values;
  };
  Hoisted& hoisted() { return hoisted_; }
  // Steps for each thread, which copy the kernel's parameters that it may change.
  const Steps& parameter_copies() const { return parameter_copies_; }
  // Set while printing code that only live threads run, where a barrier is refused.
  bool& in_live_block() { return in_live_block_; }

  // expression_printer.cc: variables, and the entry point for each use of an expression.
  // Binds `this`, the captures and the parameters. Returns the declarations of the parameters.
  std::vector<std::string> Parameters();
  void Bind(const clang::Decl& variable, QualType type, const Code& storage);
  Slots Unknowns(QualType type);
  void Unify(const Slots& first, const Slots& second);
  Code Temporary(QualType type, const Slots& contents, const std::string& name = "temporary");
  // Declares a variable of a function that has loops over the threads. Returns the current element.
  std::string ThreadArray(QualType type, const std::string& name, const Slots& contents,
                          const std::string& alignment = "");
  // Adds a step that stores the value in a temporary, and returns the temporary.
  Code Spill(const Code& value, QualType type, Steps& steps);
  Code RValue(const Expr& expression);
  Code Discard(const Expr& expression);
  Code Condition(const Expr& expression);
  // Returns the address of an lvalue, which is how a reference is bound, or else the value.
  Code Operand(const Expr& expression);
  Code Number(const Expr& expression, const clang::APValue& value);

  // casts.cc. Like RValue, but omits a final conversion that C applies implicitly.
  Code Unconverted(const Expr& expression);

  // objects.cc. An initialiser that can follow the `=` of a declaration is "inline".
  bool CanInline(const Expr& initialiser);
  Code InlineInitialiser(const Expr& initialiser, QualType type);
  void Initialize(const Code& lvalue, QualType type, const Expr& initialiser, Steps& steps);
  Steps ConstructSubobjects(const clang::CXXConstructorDecl& constructor);

  // calls.cc. The `arguments` of a predicated call end with the caller's live flag.
  Code Invoke(Specialization spec, std::vector<Code> arguments);
  // Stores the current line as that of the kernel's first failed assert.
  Code RecordFault();

  // collectives.cc. All of a block's threads must evaluate these, since they contain barriers.
  // Counts the threads for which the condition holds.
  Code CountThreads(const Code& condition);
  // With loops over the threads, these take whole arrays. The result goes into the last argument.
  Code AnyLive(const Code& live);
  Code CollectiveOnArrays(const std::string& name, std::vector<Code> arguments);
  // Calls the intrinsic of that name.
  Code Collective(const std::string& name, std::vector<Code> arguments, const Code& live);

 private:
  using Exprs = std::vector<const Expr*>;

  [[noreturn]] void Refuse(absl::string_view construct) const { diag_.Refuse(construct); }

  // expression_printer.cc
  void BindCaptures(const clang::CXXRecordDecl& closure);
  Code LValue(const Expr& expression);
  Code Load(const Expr& lvalue);
  // Returns the hoisted operand, if there is one.
  const Code* FindHoisted(const Expr& expression) const;
  // `access` is the lvalue that is read, or the assignment.
  void NoteAccess(const Expr& access, const Code& lvalue, QualType type);
  // Keeps the order of evaluation, by spilling each operand that conflicts with a later one.
  std::vector<Code> Operands(const Exprs& expressions, Steps& steps,
                             const std::function<Code(const Expr&)>& print);
  Code DeclRef(const clang::DeclRefExpr& ref);
  std::optional<Code> NamedConstant(const Expr& lvalue);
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
                   Code (ExpressionPrinter::*print)(const Expr&));

  // casts.cc
  Code Cast(const clang::CastExpr& cast);
  Code CastLValue(const clang::CastExpr& cast);
  Code Reinterpret(const Code& pointer, QualType from, QualType to);
  Code ToBase(Code lvalue, QualType derived, const clang::CastExpr& cast);
  // Converts between numbers in the way that an NVIDIA GPU does.
  Code Convert(const Code& value, QualType from, QualType to, const std::string& rounding = "");

  // objects.cc
  Code Access(const Code& whole, const Subobject& part, bool is_lvalue = true);
  const Subobject& FindField(const clang::FieldDecl& field);
  Code Member(const clang::MemberExpr& member);
  Code Object(const Expr& expression);
  Code Materialize(const Expr& value);
  void InitializeFromList(const Code& lvalue, const clang::InitListExpr& list, Steps& steps);
  void Construct(const Code& lvalue, QualType type, const clang::CXXConstructExpr& construction,
                 Steps& steps);
  void Clear(const Code& lvalue, QualType type, Steps& steps);

  // calls.cc. A function that returns a reference gives a pointer, unless `by_value` is set.
  Code Call(const clang::CallExpr& call, bool by_value = false);
  // If the callee `only_reads`, a number that is passed by reference may be copied first.
  std::vector<Code> Arguments(const Exprs& expressions, Steps& steps, bool only_reads = false);
  Code Intrinsic(const clang::CallExpr& call, const clang::FunctionDecl& callee);
  Code MappedBuiltIn(const clang::CallExpr& call, const std::string& name);
  Code TextureQuery(const clang::CallExpr& call);
  Code Fence(const std::string& name);

  // launch_variables.cc. The value's type is any that holds it.
  Code LaunchValue(const LaunchPart& part);
  // Unset unless OpenCL has a more direct form.
  std::optional<Code> LaunchArithmetic(const Expr& expression);
  Code LaunchVector(QualType type, llvm::StringRef variable);

  // kernel_parameters.cc. Returns the declaration, and adds what sets its pointers to the prologue.
  std::string KernelParameter(const clang::ParmVarDecl& parameter, const Code& lvalue);
  void CheckPointsToData(QualType pointer, const clang::ParmVarDecl& parameter);

  // printf.cc
  Code Printf(const clang::CallExpr& call);

  TranslationUnit& unit_;
  const Specialization& spec_;
  const std::string key_;
  Instance& instance_;
  Scopes& scopes_;
  Diagnostics& diag_ = unit_.diag();
  TypePrinter& types_ = unit_.types();
  clang::ASTContext& context_ = diag_.context();
  Inference& inference_ = unit_.analysis().inference;
  Effects& effects_ = unit_.analysis().effects;
  size_t next_unknown_ = 0;
  std::map<const clang::Decl*, Code> variables_;
  // The `this` pointer. Its text is empty where there is none.
  Code this_;
  std::vector<std::string> temporaries_;
  Steps parameter_copies_;
  Hoisted hoisted_;
  bool in_live_block_ = false;
};

}  // namespace encke::kernels::to_opencl
