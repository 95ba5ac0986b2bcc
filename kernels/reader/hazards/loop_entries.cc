#include "kernels/reader/hazards/loop_entries.h"

#include <map>

#include "clang/AST/Expr.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/reach.h"
#include "llvm/Support/Path.h"

namespace encke::kernels::hazards {
namespace {

// It takes the next statement as its body, so it fits wherever a loop does.
constexpr std::string_view kOnce = "for (char encke_once = 1; encke_once; encke_once = 0) ";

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
using Marks = std::map<std::pair<std::string, size_t>, std::string>;

Marks FindMarks(clang::ASTContext& context) {
  const clang::SourceManager& sources = context.getSourceManager();
  Marks marks;
  const auto mark = [&](const clang::Stmt& statement, std::string text) {
    const clang::SourceLocation at = sources.getSpellingLoc(statement.getBeginLoc());
    marks[{llvm::sys::path::filename(sources.getFilename(at)).str(), sources.getFileOffset(at)}] =
        std::move(text);
  };
  const ReachableCode code = FindReachableCode(UserDeclarations(context));
  // The labels that stand where another statement may be put before them.
  std::map<const clang::LabelDecl*, const clang::Stmt*> labels;
  for (const Node& node : code.nodes) {
    if (NeedsStore(context, *node.statement)) mark(*node.statement, std::string(kOnce));
    const auto* label = llvm::dyn_cast<clang::LabelStmt>(node.statement);
    if (label != nullptr && llvm::isa<clang::CompoundStmt>(code.nodes[node.parent].statement)) {
      labels[label->getDecl()] = label;
    }
  }
  for (const Node& node : code.nodes) {
    const auto* jump = llvm::dyn_cast<clang::GotoStmt>(node.statement);
    const auto label = jump != nullptr ? labels.find(jump->getLabel()) : labels.end();
    if (label != labels.end() &&
        sources.isBeforeInTranslationUnit(label->second->getBeginLoc(), jump->getBeginLoc())) {
      mark(*label->second, std::string(kOnce) + "{} ");
    }
  }
  return marks;
}

}  // namespace

void MarkLoopEntries(v1::Program& program) {
  for (v1::Program& linked : *program.mutable_linked()) MarkLoopEntries(linked);
  Marks marks;
  Parse(program,
        [&](clang::ASTContext& context, const ParseDiagnostics&) { marks = FindMarks(context); });
  for (v1::ProgramFile& file : *program.mutable_files()) {
    for (const auto& [place, text] : marks) {
      if (place.first != file.name()) continue;
      v1::ProgramFile::Insertion& insertion = *file.add_if_unoptimised();
      insertion.set_bytes_after(file.text().size() - place.second);
      insertion.set_text(text);
    }
  }
}

}  // namespace encke::kernels::hazards
