#include "kernels/port/to_opencl/function_printer.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "kernels/port/to_opencl/duplicate_threads.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr size_t kHeadColumns = 98;

std::string ParameterList(const std::string& head, const std::vector<std::string>& parameters) {
  if (parameters.empty()) return head + "(void)";
  std::string flat = absl::StrCat(head, "(", absl::StrJoin(parameters, ", "), ")");
  if (flat.size() <= kHeadColumns) return flat;
  return absl::StrCat(head, "(\n    ", absl::StrJoin(parameters, ",\n    "), ")");
}

// Returns the condition of an assert, as the prelude or the C library writes it, or else null.
const Expr* AssertedBy(const Expr& statement) {
  const Expr& inner = Stripped(statement);
  if (CallsIntrinsic(inner, "__assert_holds")) return llvm::cast<clang::CallExpr>(inner).getArg(0);
  const auto* choice = dyn_cast<clang::ConditionalOperator>(&inner);
  const bool fails = choice != nullptr && CallsIntrinsic(*choice->getFalseExpr(), "__assert_fail");
  return fails ? choice->getCond() : nullptr;
}

}  // namespace

std::string FunctionPrinter::Print() && {
  const clang::FunctionDecl& function = *spec_.function;
  const Diagnostics::Scope scope(diag_, function.getLocation());
  if (function.isVariadic()) Refuse("a function with a variable number of arguments");
  if (function.hasCXXExplicitFunctionObjectParameter()) Refuse("an explicit object parameter");
  instance_.result = exprs_.Unknowns(ResultType());
  std::vector<std::string> parameters = exprs_.Parameters();
  if (const auto* constructor = dyn_cast<clang::CXXConstructorDecl>(&function)) {
    Emit(exprs_.ConstructSubobjects(*constructor));
  }
  if (spec_.predicated) {
    PredicatedBody(*function.getBody());
  } else {
    BlockContents(function.getBody());
  }

  std::vector<std::string> top;
  if (is_kernel_) {
    llvm::append_range(parameters, unit_.ExtraParameters());
    top = unit_.prologue();
    if (std::string line = EndDuplicateThreads(effects_, function); !line.empty())
      top.push_back(line);
    for (const std::string& line : unit_.epilogue()) Line(line);
  } else {
    if (exprs_.loops_threads()) unit_.DropThreadAxes(instance_.hidden);
    llvm::append_range(parameters, predication_parameters_);
    for (const size_t index : instance_.hidden)
      parameters.push_back(unit_.HiddenDeclaration(index));
  }
  llvm::append_range(top, exprs_.temporaries());
  // The result's type may surround the name, as a pointer to an array does, so "@" marks the spot.
  // No function is static: PoCL 3.1 may fold a __local array's address into a static function, and
  // then all groups share that array.
  const std::string frame = absl::StrCat(
      is_kernel_ ? "__kernel " : "",
      exprs_.loops_threads() ? "void @"
                             : types_.DeclareMutable(ResultType(), "@", instance_.result));
  const size_t at = frame.find('@');
  std::string text = absl::StrCat(ParameterList(frame.substr(0, at) + instance_.name, parameters),
                                  frame.substr(at + 1), " {\n");
  for (const std::string& line : top) absl::StrAppend(&text, "  ", line, "\n");
  for (const std::string& line : lines_) absl::StrAppend(&text, line, "\n");
  return text + "}\n";
}

QualType FunctionPrinter::ResultType() const {
  const QualType type = spec_.function->getReturnType();
  return spec_.by_value ? type.getNonReferenceType() : type;
}

void FunctionPrinter::Line(const std::string& text) {
  lines_.push_back(std::string(2 * indent_, ' ') + text);
}

void FunctionPrinter::Emit(const Steps& steps) {
  for (const Code& step : steps) {
    if (!step.text.empty()) Line(step.text + ";");
  }
}

void FunctionPrinter::Open(const std::string& head) {
  Line(head.empty() ? "{" : head + " {");
  ++indent_;
  scopes_.Open();
}

void FunctionPrinter::Close(const std::string& tail) {
  scopes_.Close();
  --indent_;
  if (!tail.empty()) Line(tail);
}

void FunctionPrinter::BlockContents(const Stmt* statement) {
  const auto* block = llvm::dyn_cast_or_null<clang::CompoundStmt>(statement);
  if (block == nullptr) return Statement(statement);
  for (const Stmt* child : block->body()) Statement(child);
}

void FunctionPrinter::Statement(const Stmt* statement) {
  if (statement == nullptr || isa<clang::NullStmt>(statement)) return;
  const Diagnostics::Scope scope(diag_, statement->getBeginLoc());
  if (const auto* expression = dyn_cast<Expr>(statement)) {
    ExpressionStatement(*expression);
  } else if (isa<clang::CompoundStmt>(statement)) {
    Open("");
    BlockContents(statement);
    Close();
  } else if (const auto* declarations = dyn_cast<clang::DeclStmt>(statement)) {
    Declarations(*declarations);
  } else if (const auto* choice = dyn_cast<clang::IfStmt>(statement)) {
    If(*choice);
  } else if (const std::optional<Loop> loop = LoopOf(*statement)) {
    LoopStatement(*loop, std::exchange(unroll_, ""));
  } else if (const auto* cases = dyn_cast<clang::SwitchStmt>(statement)) {
    Switch(*cases);
  } else if (const auto* ret = dyn_cast<clang::ReturnStmt>(statement)) {
    Return(*ret);
  } else if (const auto* attributed = dyn_cast<clang::AttributedStmt>(statement)) {
    unroll_ = UnrollPragma(context_, *attributed);
    Statement(attributed->getSubStmt());
  } else {
    Jump(*statement);
  }
}

void FunctionPrinter::Jump(const Stmt& statement) {
  const auto label = [&](const clang::LabelDecl* declared) {
    std::string& name = labels_[declared];
    if (name.empty()) name = scopes_.Hoisted(SafeName(declared->getNameAsString()));
    return name;
  };
  if (isa<clang::BreakStmt, clang::ContinueStmt>(statement)) {
    const bool breaks = isa<clang::BreakStmt>(statement);
    const std::string& flag = breaks ? break_flag_ : continue_flag_;
    if (flag.empty()) return Line(breaks ? "break;" : "continue;");
    Line(flag + " = true;");
    return Leave();
  }
  if (const auto* jump = dyn_cast<clang::GotoStmt>(&statement)) {
    return Line(absl::StrCat("goto ", label(jump->getLabel()), ";"));
  }
  if (const auto* target = dyn_cast<clang::LabelStmt>(&statement)) {
    Line(label(target->getDecl()) + ":;");
    return Statement(target->getSubStmt());
  }
  if (isa<clang::AsmStmt>(statement)) Refuse("inline PTX");
  const auto* entry = dyn_cast<clang::SwitchCase>(&statement);
  if (entry == nullptr)
    Refuse(absl::StrCat("a statement of the kind ", statement.getStmtClassName()));
  std::string head = "default";
  if (const auto* numbered = dyn_cast<clang::CaseStmt>(entry)) {
    const std::optional<clang::APValue> value = Evaluated(context_, *numbered->getLHS());
    if (!value || numbered->getRHS() != nullptr) Refuse("a range of cases");
    head = "case " + exprs_.Number(*numbered->getLHS(), *value).text;
  }
  const size_t at = lines_.size();
  lines_.push_back(absl::StrCat(std::string(2 * indent_ - 1, ' '), head, ":"));
  Statement(entry->getSubStmt());
  // In C, a label cannot stand before a declaration or the end of a block.
  if (lines_.size() == at + 1 ||
      isa<clang::DeclStmt, clang::IfStmt, clang::AttributedStmt>(entry->getSubStmt()))
    lines_[at] += ";";
}

void FunctionPrinter::ExpressionStatement(const Expr& expression) {
  // After a failed assert the thread returns if it can, since later code may rely on the assertion.
  const Expr* asserted = AssertedBy(expression);
  const bool may_stop =
      ResultType()->isVoidType() && !isa<clang::CXXConstructorDecl>(spec_.function) &&
      (live_block_ != nullptr || !effects_.Of(unit_.analysis().original.kernel).has_barrier);
  if (!may_stop || (asserted == nullptr && !CallsIntrinsic(Stripped(expression), "__trap")) ||
      IsCollective(&expression)) {
    return Emit({exprs_.Discard(expression)});
  }
  Open(asserted != nullptr
           ? absl::StrCat("if (", Prefixed("!", exprs_.Condition(*asserted)).text, ")")
           : "");
  Emit({exprs_.RecordFault()});
  Leave();
  Close();
}

void FunctionPrinter::Declarations(const clang::DeclStmt& declarations) {
  for (const clang::VarDecl* variable : VariablesOf(&declarations)) {
    // Static variables and types are printed where they are first used.
    if (variable->hasLocalStorage()) {
      Declare(*variable);
    } else if (variable->hasInit() && effects_.Of(*variable->getInit()).Writes()) {
      Refuse("the initialiser of the static variable " + variable->getNameAsString());
    }
  }
}

void FunctionPrinter::Declare(const clang::VarDecl& variable) {
  const Diagnostics::Scope scope(diag_, variable.getLocation());
  const QualType type = variable.getType();
  const Expr* initialiser = variable.getInit();
  if (IsDouble(type)) {
    // Drop a constant double: its uses may all fold into other types, and then fp64 is not needed.
    if (type.isConstQualified() && initialiser != nullptr && Evaluated(context_, *initialiser))
      return;
    diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
  }
  const std::string wanted = SafeName(variable.getNameAsString());
  const Slots contents = exprs_.Unknowns(type);
  const bool outlives_block =
      live_block_ != nullptr && live_block_->indent == indent_ && MayOutliveBlock(variable);
  const bool in_array = outlives_block && exprs_.loops_threads();
  const Code lvalue =
      Named(in_array ? exprs_.ThreadArray(type, wanted, contents, types_.Alignment(variable))
                     : scopes_.Local(wanted),
            kPrivate, contents);
  exprs_.Bind(variable, type, lvalue);
  if (initialiser != nullptr && !outlives_block && exprs_.CanInline(*initialiser)) {
    const Code value = exprs_.InlineInitialiser(*initialiser, type);
    exprs_.Unify(contents, value.slots);
    return Line(absl::StrCat(types_.Declare(type, lvalue.text, contents),
                             types_.Alignment(variable), " = ", value.As(Prec::kAssignment), ";"));
  }
  const std::string declaration =
      types_.DeclareMutable(type, lvalue.text, contents) + types_.Alignment(variable) + ";";
  if (!outlives_block) Line(declaration);
  if (outlives_block && !in_array) live_block_->declarations.push_back(declaration);
  Steps steps;
  if (initialiser != nullptr) exprs_.Initialize(lvalue, type, *initialiser, steps);
  Emit(steps);
}

void FunctionPrinter::If(const clang::IfStmt& choice) {
  const bool declares = choice.getInit() != nullptr || choice.getConditionVariable() != nullptr;
  if (declares) Open("");
  Statement(choice.getInit());
  Statement(choice.getConditionVariableDeclStmt());
  if (const std::optional<const Stmt*> known = KnownBranch(context_, choice)) {
    BlockContents(*known);
  } else {
    const Stmt* rest = &choice;
    std::string joint;
    while (const auto* link = llvm::dyn_cast_or_null<clang::IfStmt>(rest)) {
      const bool plain = link->getInit() == nullptr && link->getConditionVariable() == nullptr;
      if (link != &choice && (!plain || KnownBranch(context_, *link))) break;
      Open(absl::StrCat(joint, "if (", exprs_.Condition(*link->getCond()).text, ")"));
      BlockContents(link->getThen());
      Close("");
      joint = "} else ";
      rest = link->getElse();
    }
    if (rest != nullptr) {
      Open("} else");
      BlockContents(rest);
      Close("");
    }
    Line("}");
  }
  if (declares) Close();
}

// Adds a barrier to a loop's step. If threads can get back to a loop's head by different paths,
// PoCL 3.1 may take those for two loops, and then the kernel never ends.
std::string FunctionPrinter::StepWithBarrier(const std::string& step) {
  return absl::StrCat(step, step.empty() ? "" : ", ", "barrier(CLK_LOCAL_MEM_FENCE)");
}

void FunctionPrinter::LoopStatement(const Loop& loop, const std::string& hint, bool predicated) {
  const llvm::SaveAndRestore<std::string> own_break(break_flag_, "");
  const llvm::SaveAndRestore<std::string> own_continue(continue_flag_, "");
  if (loop.condition_variable != nullptr) Refuse("a declaration in the condition of a loop");
  // A setup of one line goes into the head of the loop. A longer one needs a block around the loop.
  const size_t start = lines_.size();
  Open("");
  for (const Stmt* step : loop.setup) Statement(step);
  const bool wrapped = lines_.size() > start + 2;
  std::string setup = ";";
  if (!wrapped) {
    if (lines_.size() == start + 2) setup = std::string(absl::StripAsciiWhitespace(lines_.back()));
    lines_.resize(start);
    --indent_;
  }
  // A loop with a barrier gets no hint, since a device's compiler transforms it in its own way.
  if (!hint.empty() && !effects_.Of(*loop.body).has_barrier) Line(hint);
  const std::string condition =
      loop.condition != nullptr ? exprs_.Condition(*loop.condition).text : "";
  std::string step = loop.step != nullptr ? exprs_.Discard(*loop.step).text : "";
  if (step.empty() && !predicated && effects_.Of(*loop.body).has_barrier)
    step = StepWithBarrier(step);
  if (loop.tests_last) {
    Open("do");
  } else if (setup == ";" && step.empty() && !condition.empty()) {
    Open(absl::StrCat("while (", condition, ")"));
  } else {
    Open(absl::StrCat("for (", setup, " ", condition, "; ", step, ")"));
  }
  Statement(loop.range_variable);
  predicated ? PredicatedContents(loop.body) : BlockContents(loop.body);
  Close(loop.tests_last ? absl::StrCat("} while (", condition, ");") : "}");
  if (!wrapped) ++indent_;
  Close(wrapped ? "}" : "");
}

void FunctionPrinter::Switch(const clang::SwitchStmt& cases) {
  const llvm::SaveAndRestore<std::string> own_break(break_flag_, "");
  const bool declares = cases.getInit() != nullptr || cases.getConditionVariable() != nullptr;
  if (declares) Open("");
  Statement(cases.getInit());
  Statement(cases.getConditionVariableDeclStmt());
  Open(absl::StrCat("switch (", exprs_.RValue(*cases.getCond()).text, ")"));
  BlockContents(cases.getBody());
  Close();
  if (declares) Close();
}

void FunctionPrinter::Return(const clang::ReturnStmt& ret) {
  const Expr* given = ret.getRetValue();
  if (given == nullptr || ResultType()->isVoidType()) {
    if (given != nullptr) Emit({exprs_.Discard(*given)});
    if (&ret != last_return_) Leave();
    return;
  }
  const Code value =
      ResultType()->isReferenceType() ? exprs_.Operand(*given) : exprs_.Unconverted(*given);
  exprs_.Unify(instance_.result, value.slots);
  if (live_block_ == nullptr) return Line(absl::StrCat("return ", value.text, ";"));
  Emit({Infix(result_, "=", value)});
  if (&ret != last_return_) Leave();
}

}  // namespace encke::kernels::to_opencl
