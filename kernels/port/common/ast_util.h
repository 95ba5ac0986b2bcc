// Queries on Clang's syntax tree that both ports use.
#pragma once

#include <charconv>
#include <string>

#include "absl/strings/str_cat.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Attr.h"
#include "clang/AST/ExprCXX.h"
#include "clang/Basic/SourceManager.h"

namespace encke::kernels {

using clang::Expr;
using clang::QualType;
using clang::Stmt;
using llvm::dyn_cast;
using llvm::isa;

// Whether a goto or a switch outside the statement could jump into it.
inline bool ContainsJumpTarget(const Stmt* statement, bool cases_count = true) {
  if (statement == nullptr || isa<Expr>(statement)) return false;
  if (isa<clang::LabelStmt>(statement)) return true;
  if (cases_count && isa<clang::SwitchCase>(statement)) return true;
  return llvm::any_of(statement->children(), [&](const Stmt* child) {
    return ContainsJumpTarget(child, cases_count && !isa<clang::SwitchStmt>(statement));
  });
}

// Returns the pragma for the statement's first unrolling hint, or an empty string if it has none.
inline std::string UnrollPragma(const clang::ASTContext& context,
                                const clang::AttributedStmt& statement) {
  const auto pragma = [](uint64_t count) {
    return count == 0 ? "#pragma unroll" : absl::StrCat("#pragma unroll ", count);
  };
  for (const clang::Attr* attribute : statement.getAttrs()) {
    const auto* opencl = dyn_cast<clang::OpenCLUnrollHintAttr>(attribute);
    if (opencl != nullptr) return pragma(opencl->getUnrollHint());
    const auto* hint = dyn_cast<clang::LoopHintAttr>(attribute);
    if (hint != nullptr && hint->getOption() == clang::LoopHintAttr::Unroll) {
      return pragma(hint->getState() == clang::LoopHintAttr::Disable ? 1 : 0);
    }
    if (hint != nullptr && hint->getOption() == clang::LoopHintAttr::UnrollCount) {
      return pragma(hint->getValue()->EvaluateKnownConstInt(context).getZExtValue());
    }
  }
  return "";
}

inline bool IsHexLiteral(const clang::ASTContext& context, const Expr& literal) {
  if (!isa<clang::IntegerLiteral>(literal) || literal.getExprLoc().isInvalid()) return false;
  const char* spelling = context.getSourceManager().getCharacterData(literal.getExprLoc());
  return spelling[0] == '0' && (spelling[1] == 'x' || spelling[1] == 'X');
}

inline bool IsSingle(const llvm::APFloat& number) {
  return &number.getSemantics() == &llvm::APFloat::IEEEsingle();
}

// Returns the shortest literal, without a suffix, that reads back as the same float or double.
inline std::string ShortestDigits(const llvm::APFloat& number) {
  char digits[32];
  const std::to_chars_result written =
      IsSingle(number) ? std::to_chars(digits, std::end(digits), number.convertToFloat())
                       : std::to_chars(digits, std::end(digits), number.convertToDouble());
  const std::string text(digits, written.ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace encke::kernels
