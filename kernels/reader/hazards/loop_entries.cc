#include "kernels/reader/hazards/loop_entries.h"

#include <map>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "clang/AST/Expr.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Lex/Lexer.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/reach.h"
#include "llvm/Support/Path.h"

namespace encke::kernels::hazards {
namespace {

// It takes the next statement as its body, so it fits wherever a loop does.
constexpr std::string_view kOnce = "for (char encke_once = 1; encke_once; encke_once = 0) ";

// A label may be where only one statement can stand, as after `else`. So the store before it is
// part of a statement that ends with the labelled one.
std::string StoreBefore(llvm::StringRef label) {
  return absl::StrCat("if (1) { ", std::string(kOnce), "{} goto ", label.str(), "; } else ");
}

bool CallsBarrier(const clang::Stmt* statement) {
  if (statement == nullptr) return false;
  const auto* call = llvm::dyn_cast<clang::CallExpr>(statement);
  const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr;
  return (callee != nullptr && IsBuiltIn(*callee) &&
          callee->getNameAsString().ends_with("barrier")) ||
         llvm::any_of(statement->children(), CallsBarrier);
}

bool BeginsWithStore(const Loop& loop) {
  if (loop.setup.empty()) return false;
  if (const auto* declaration = llvm::dyn_cast<clang::DeclStmt>(loop.setup[0])) {
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(*declaration->decl_begin());
    return variable != nullptr && variable->hasInit();
  }
  return llvm::isa<clang::BinaryOperator>(loop.setup[0]);
}

bool NeedsStore(const clang::ASTContext& context, const clang::Stmt& statement) {
  const std::optional<Loop> loop = LoopOf(statement);
  if (!loop || BeginsWithStore(*loop) || CallsBarrier(&statement)) return false;
  bool repeats = true;
  return !loop->tests_last || loop->condition->containsErrors() ||
         loop->condition->isValueDependent() ||
         !loop->condition->EvaluateAsBooleanCondition(repeats, context) || repeats;
}

// By the file's name and the offset there. A loop in a macro is marked in the macro's definition.
// The text is empty for a keyword that Clang has seen and that needs nothing.
using Marks = std::map<std::pair<std::string, size_t>, std::string>;

Marks FindMarks(clang::ASTContext& context) {
  const clang::SourceManager& sources = context.getSourceManager();
  Marks marks;
  const auto mark = [&](clang::SourceLocation location, std::string_view text) {
    const clang::SourceLocation at = sources.getSpellingLoc(location);
    const std::string file = llvm::sys::path::filename(sources.getFilename(at)).str();
    std::string& marked = marks[{file, sources.getFileOffset(at)}];
    if (marked.empty()) marked = text;
  };
  const ReachableCode code = FindReachableCode(UserDeclarations(context));
  for (const Node& node : code.nodes) {
    if (LoopOf(*node.statement)) {
      mark(node.statement->getBeginLoc(), NeedsStore(context, *node.statement) ? kOnce : "");
    }
    if (const auto* loop = llvm::dyn_cast<clang::DoStmt>(node.statement)) {
      mark(loop->getWhileLoc(), "");
    }
    if (const auto* label = llvm::dyn_cast<clang::LabelStmt>(node.statement)) {
      mark(label->getBeginLoc(), "");
    }
    const auto* jump = llvm::dyn_cast<clang::GotoStmt>(node.statement);
    const clang::LabelStmt* target = jump != nullptr ? jump->getLabel()->getStmt() : nullptr;
    if (target != nullptr &&
        sources.isBeforeInTranslationUnit(target->getBeginLoc(), jump->getBeginLoc())) {
      mark(target->getBeginLoc(), StoreBefore(target->getName()));
    }
  }
  return marks;
}

struct Word {
  llvm::StringRef text;
  size_t offset;
  // It is the first one after a preprocessor directive.
  bool follows_directive;
};

std::vector<Word> WordsOf(const std::string& text) {
  clang::LangOptions language;
  language.LineComment = true;
  clang::Lexer lexer({}, language, text.data(), text.data(), text.data() + text.size());
  std::vector<Word> words;
  bool in_directive = false;
  clang::Token token;
  for (lexer.LexFromRawLexer(token); token.isNot(clang::tok::eof); lexer.LexFromRawLexer(token)) {
    const size_t offset = lexer.getBufferLocation() - text.data() - token.getLength();
    // A word at the start of a continued line includes the backslash and the line break.
    words.push_back({llvm::StringRef(text).substr(offset, token.getLength()).ltrim("\\\r\n"),
                     offset, in_directive && token.isAtStartOfLine()});
    if (token.isAtStartOfLine()) in_directive = token.is(clang::tok::hash);
  }
  return words;
}

// Whether a statement follows the parentheses that `words` begins with, as none does after `do`.
bool HasBody(std::span<const Word> words) {
  int depth = 0;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    depth += static_cast<int>(words[i].text == "(") - static_cast<int>(words[i].text == ")");
    if (depth > 0) continue;
    const Word& next = words[i + 1];
    return !next.follows_directive && next.text != ";" && next.text != ")" && next.text != ",";
  }
  return false;
}

// A device's compiler may see code that Clang skipped or could not parse. Loops there are found by
// their keywords alone.
void MarkUnseenLoops(const v1::ProgramFile& file, Marks& marks) {
  const std::vector<Word> words = WordsOf(file.text());
  std::set<llvm::StringRef> labels;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1].text == "goto") labels.insert(words[i].text);
  }
  int depth = 0;
  // How deep in braces each `do` is that still awaits its `while`.
  std::vector<int> open_dos;
  for (size_t i = 1; i + 1 < words.size(); ++i) {
    const auto& [text, offset, follows_directive] = words[i];
    const llvm::StringRef before = words[i - 1].text;
    const llvm::StringRef next = words[i + 1].text;
    depth += static_cast<int>(text == "{") - static_cast<int>(text == "}");
    if (text == "do") open_dos.push_back(depth);
    // Directives may leave the braces unbalanced. A wrong guess then fails the build.
    if (text == "while" && !open_dos.empty() && before != "do" && before != "else" &&
        (depth <= open_dos.back() || before == "}") && !HasBody(std::span(words).subspan(i + 1))) {
      open_dos.pop_back();
    } else if (text == "do" || ((text == "for" || text == "while") && next == "(")) {
      marks.try_emplace({file.name(), offset}, kOnce);
    } else if (next == ":" && labels.contains(text) && before != "?" && before != "case") {
      marks.try_emplace({file.name(), offset}, StoreBefore(text));
    }
  }
}

}  // namespace

void MarkLoopEntries(v1::Program& program) {
  for (v1::Program& linked : *program.mutable_linked()) MarkLoopEntries(linked);
  Marks marks;
  Parse(program,
        [&](clang::ASTContext& context, const ParseDiagnostics&) { marks = FindMarks(context); });
  for (v1::ProgramFile& file : *program.mutable_files()) {
    MarkUnseenLoops(file, marks);
    for (const auto& [place, text] : marks) {
      if (place.first != file.name() || text.empty()) continue;
      v1::ProgramFile::Insertion& insertion = *file.add_if_unoptimised();
      insertion.set_bytes_after(file.text().size() - place.second);
      insertion.set_text(text);
    }
  }
}

}  // namespace encke::kernels::hazards
