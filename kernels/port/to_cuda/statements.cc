// Printer: statements.
#include <algorithm>

#include "kernels/port/to_cuda/printer.h"
#include "kernels/reader/ast.h"

namespace encke::kernels::to_cuda {
namespace {

// Deeper code is not indented further, so that a port's size stays linear in its source's.
constexpr int kMaxIndents = 32;

std::string Indent(int depth) {
  std::string spaces(2 * std::clamp(depth, 0, kMaxIndents), ' ');
  return spaces;
}

void AddLine(int depth, const std::string& text, std::string& out) {
  absl::StrAppend(&out, Indent(depth), text, "\n");
}

}  // namespace

void Printer::Statement(const Stmt& statement, int depth, std::string& out) {
  diag_.location() = statement.getBeginLoc();
  if (const auto* expression = dyn_cast<Expr>(&statement)) {
    AddLine(depth, Expression(*expression).text + ";", out);
  } else if (const auto* group = dyn_cast<clang::DeclStmt>(&statement)) {
    Declarations(*group, false, depth, out);
  } else if (isa<clang::CompoundStmt>(statement)) {
    AddLine(depth, Block(statement, depth), out);
  } else if (const auto* choice = dyn_cast<clang::IfStmt>(&statement)) {
    AddLine(depth, If(*choice, depth), out);
  } else if (const auto* counted = dyn_cast<clang::ForStmt>(&statement)) {
    For(*counted, "", depth, out);
  } else if (const auto* loop = dyn_cast<clang::WhileStmt>(&statement)) {
    const std::string head = "while (" + Expression(*loop->getCond()).text + ") ";
    AddLine(depth, head + Block(*loop->getBody(), depth), out);
  } else if (const auto* repeat = dyn_cast<clang::DoStmt>(&statement)) {
    const std::string body = "do " + Block(*repeat->getBody(), depth);
    AddLine(depth, body + " while (" + Expression(*repeat->getCond()).text + ");", out);
  } else if (const auto* cases = dyn_cast<clang::SwitchStmt>(&statement)) {
    const std::string head = "switch (" + ExactlyTyped(*cases->getCond()).text + ") ";
    AddLine(depth, head + Block(*cases->getBody(), depth), out);
  } else if (isa<clang::SwitchCase, clang::LabelStmt>(statement)) {
    Labelled(statement, depth, out);
  } else if (const auto* exit = dyn_cast<clang::ReturnStmt>(&statement)) {
    const Expr* value = exit->getRetValue();
    AddLine(depth, value == nullptr ? "return;" : "return " + Expression(*value).text + ";", out);
  } else if (const auto* jump = dyn_cast<clang::GotoStmt>(&statement)) {
    AddLine(depth, "goto " + names_.Local(*jump->getLabel()) + ";", out);
  } else if (const auto* attributed = dyn_cast<clang::AttributedStmt>(&statement)) {
    Attributed(*attributed, depth, out);
  } else if (isa<clang::BreakStmt>(statement)) {
    AddLine(depth, "break;", out);
  } else if (isa<clang::ContinueStmt>(statement)) {
    AddLine(depth, "continue;", out);
  } else if (isa<clang::AsmStmt>(statement)) {
    Refuse("inline assembly");
  } else if (!isa<clang::NullStmt>(statement)) {
    Refuse(absl::StrCat("a statement of the kind ", statement.getStmtClassName()));
  }
}

// Prints the statements of `body` without braces, whether or not the source has any.
void Printer::BlockContents(const Stmt& body, int depth, std::string& out) {
  const auto* block = dyn_cast<clang::CompoundStmt>(&body);
  if (block == nullptr) return Statement(body, depth, out);
  auto targets = llvm::count_if(block->body(), [](auto* part) { return ContainsJumpTarget(part); });
  for (const Stmt* part : block->body()) {
    if (const auto* group = dyn_cast<clang::DeclStmt>(part)) {
      Declarations(*group, targets > 0, depth, out);
      continue;
    }
    if (targets > 0 && ContainsJumpTarget(part)) --targets;
    Statement(*part, depth, out);
  }
}

std::string Printer::Block(const Stmt& body, int depth) {
  std::string text = "{\n";
  BlockContents(body, depth + 1, text);
  return std::move(text) + Indent(depth) + "}";
}

void Printer::Declarations(const clang::DeclStmt& group, bool jumped_over, int depth,
                           std::string& out) {
  for (const clang::VarDecl* variable : VariablesOf(&group)) {
    const std::string text = Variable(*variable, jumped_over);
    if (!text.empty()) AddLine(depth, text, out);
  }
}

std::string Printer::If(const clang::IfStmt& choice, int depth) {
  std::string text = "if (" + Expression(*choice.getCond()).text + ") ";
  text += Block(*choice.getThen(), depth);
  if (choice.getElse() == nullptr) return text;
  const auto* next = dyn_cast<clang::IfStmt>(choice.getElse());
  return text + " else " + (next != nullptr ? If(*next, depth) : Block(*choice.getElse(), depth));
}

void Printer::For(const clang::ForStmt& loop, const std::string& pragma, int depth,
                  std::string& out) {
  const std::vector<const clang::VarDecl*> counters = VariablesOf(loop.getInit());
  // In C++, unlike C, the body may not redeclare a variable of the loop's head.
  for (const Stmt* part : loop.getBody()->children()) {
    for (const clang::VarDecl* inner : VariablesOf(part)) {
      if (std::ranges::count(counters, inner->getName(), &clang::VarDecl::getName) > 0) {
        names_.Rename(*inner);
      }
    }
  }
  const bool jumped_into = ContainsJumpTarget(loop.getBody());
  const bool declared_before = counters.size() > (jumped_into ? 0 : 1);
  std::string head = ";";
  if (declared_before) {
    AddLine(depth++, "{", out);
    Declarations(*llvm::cast<clang::DeclStmt>(loop.getInit()), jumped_into, depth, out);
  } else if (!counters.empty()) {
    head = Variable(*counters[0], false);
  } else if (const auto* start = llvm::dyn_cast_or_null<Expr>(loop.getInit())) {
    head = Expression(*start).text + ";";
  }
  if (loop.getCond() != nullptr) head += " " + Expression(*loop.getCond()).text;
  head += ";";
  if (loop.getInc() != nullptr) head += " " + Expression(*loop.getInc()).text;
  out += pragma;
  AddLine(depth, "for (" + head + ") " + Block(*loop.getBody(), depth), out);
  if (declared_before) AddLine(depth - 1, "}", out);
}

void Printer::Labelled(const Stmt& statement, int depth, std::string& out) {
  std::string label = "default";
  const Stmt* inner = nullptr;
  if (const auto* named = dyn_cast<clang::LabelStmt>(&statement)) {
    label = names_.Local(*named->getDecl());
    inner = named->getSubStmt();
  } else {
    inner = llvm::cast<clang::SwitchCase>(statement).getSubStmt();
  }
  if (const auto* one = dyn_cast<clang::CaseStmt>(&statement)) {
    if (one->caseStmtIsGNURange()) Refuse("a range of cases");
    const Expr& value = *one->getLHS();
    label = "case " + Integer(value.EvaluateKnownConstInt(context_), value.getType()).text;
  }
  AddLine(depth - 1, label + ":", out);
  const size_t before = out.size();
  // A declaration may follow a label, as in C23, and a jump to a later label would bypass it.
  if (const auto* group = dyn_cast<clang::DeclStmt>(inner)) {
    Declarations(*group, /*jumped_over=*/true, depth, out);
  } else {
    Statement(*inner, depth, out);
  }
  if (out.size() == before) AddLine(depth, ";", out);
}

// Keeps only unrolling hints, since no attribute changes what a statement computes.
void Printer::Attributed(const clang::AttributedStmt& statement, int depth, std::string& out) {
  std::string pragma = UnrollPragma(context_, statement);
  if (!pragma.empty()) pragma += "\n";
  const Stmt& inner = *statement.getSubStmt();
  if (const auto* loop = dyn_cast<clang::ForStmt>(&inner)) return For(*loop, pragma, depth, out);
  if (isa<clang::WhileStmt, clang::DoStmt>(inner)) out += pragma;
  Statement(inner, depth, out);
}

}  // namespace encke::kernels::to_cuda
