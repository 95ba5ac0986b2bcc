#include "kernels/reader/ast.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/AST/StmtCXX.h"
#include "clang/Basic/SourceManager.h"

namespace encke::kernels {

std::string FileAndLine(const clang::ASTContext& context, clang::SourceLocation location) {
  const clang::SourceManager& sources = context.getSourceManager();
  const clang::PresumedLoc at = sources.getPresumedLoc(sources.getExpansionLoc(location));
  if (at.isInvalid()) return "an unknown line";
  return Printable(absl::StrCat(at.getFilename(), ":", at.getLine()));
}

std::string QualifiedName(const clang::NamedDecl& declaration) {
  clang::PrintingPolicy policy = declaration.getASTContext().getPrintingPolicy();
  policy.SuppressUnwrittenScope = true;
  std::string name;
  llvm::raw_string_ostream stream(name);
  declaration.getNameForDiagnostic(stream, policy, true);
  return name;
}

std::vector<const clang::VarDecl*> VariablesOf(const clang::Stmt* statement) {
  const auto* group = llvm::dyn_cast_or_null<clang::DeclStmt>(statement);
  if (group == nullptr) return {};
  std::vector<const clang::VarDecl*> variables;
  for (const clang::Decl* declared : group->decls()) {
    if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(declared)) {
      variables.push_back(variable);
    }
  }
  return variables;
}

std::optional<Loop> LoopOf(const clang::Stmt& statement) {
  Loop loop;
  if (const auto* counted = llvm::dyn_cast<clang::ForStmt>(&statement)) {
    loop = {{counted->getInit()}, counted->getCond(), counted->getInc(), counted->getBody()};
    loop.condition_variable = counted->getConditionVariableDeclStmt();
  } else if (const auto* range = llvm::dyn_cast<clang::CXXForRangeStmt>(&statement)) {
    loop = {{range->getInit(), range->getRangeStmt(), range->getBeginStmt(), range->getEndStmt()},
            range->getCond(),
            range->getInc(),
            range->getBody()};
    loop.range_variable = range->getLoopVarStmt();
  } else if (const auto* plain = llvm::dyn_cast<clang::WhileStmt>(&statement)) {
    loop = {.condition = plain->getCond(), .body = plain->getBody()};
    loop.condition_variable = plain->getConditionVariableDeclStmt();
  } else if (const auto* once = llvm::dyn_cast<clang::DoStmt>(&statement)) {
    loop = {.condition = once->getCond(), .body = once->getBody(), .tests_last = true};
  } else {
    return std::nullopt;
  }
  std::erase(loop.setup, nullptr);
  return loop;
}

}  // namespace encke::kernels
