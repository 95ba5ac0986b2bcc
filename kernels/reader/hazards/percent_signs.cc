#include "kernels/reader/hazards/percent_signs.h"

#include <map>
#include <optional>

#include "clang/AST/Expr.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Lex/Lexer.h"
#include "kernels/reader/ast.h"
#include "llvm/Support/Path.h"
#include "proto/defects.h"

namespace encke::kernels::hazards {
namespace {

struct Edit {
  size_t removed_bytes = 0;
  std::string added;
};
// Keyed by file and offset in descending order, so that an edit does not move the pending ones.
using Edits = std::map<std::pair<std::string, size_t>, Edit, std::greater<>>;

struct PercentSign {
  // The offset in the format string.
  size_t offset;
  // The position in the call of the argument for the next conversion.
  unsigned argument;
};

// Finds each %% that comes before a conversion.
std::vector<PercentSign> PercentSignsIn(llvm::StringRef format) {
  std::vector<PercentSign> signs;
  unsigned argument = 1;
  for (size_t at = format.find('%'); at != llvm::StringRef::npos; at = format.find('%', at + 2)) {
    if (format.substr(at).starts_with("%%")) {
      signs.push_back({at, argument});
    } else {
      ++argument;
    }
  }
  std::erase_if(signs, [&](const PercentSign& sign) { return sign.argument == argument; });
  return signs;
}

// Unset if a macro or an escape keeps the text from showing where the edits belong.
std::optional<Edits> EditsFor(const clang::ASTContext& context, const clang::CallExpr& call,
                              const clang::StringLiteral& format) {
  const clang::SourceManager& sources = context.getSourceManager();
  const auto place = [&](clang::SourceLocation location) {
    return std::pair(llvm::sys::path::filename(sources.getFilename(location)).str(),
                     sources.getFileOffset(location));
  };
  const auto in_file = [](clang::SourceLocation location) { return location.isFileID(); };
  Edits edits;
  for (const PercentSign& sign : PercentSignsIn(format.getString())) {
    if (sign.argument >= call.getNumArgs() || !in_file(call.getRParenLoc()) ||
        !std::all_of(format.tokloc_begin(), format.tokloc_end(), in_file)) {
      return std::nullopt;
    }
    clang::SourceLocation argument = call.getArg(sign.argument)->getBeginLoc();
    if (argument.isMacroID() && !clang::Lexer::isAtStartOfMacroExpansion(
                                    argument, sources, context.getLangOpts(), &argument)) {
      return std::nullopt;
    }
    const clang::SourceLocation second = format.getLocationOfByte(
        sign.offset + 1, sources, context.getLangOpts(), context.getTargetInfo());
    if (*sources.getCharacterData(second) != '%') return std::nullopt;
    edits[place(second)] = {1, "c"};
    edits[place(argument)].added += "'%', ";
  }
  return edits;
}

}  // namespace

std::string RewritePercentSigns(const clang::ASTContext& context, const ReachableCode& reach,
                                v1::Program& program) {
  std::string unfixed;
  Edits all;
  for (const Node& node : reach.nodes) {
    const auto* call = llvm::dyn_cast<clang::CallExpr>(node.statement);
    const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr;
    if (callee == nullptr || callee->getNameAsString() != "printf" || call->getNumArgs() < 2)
      continue;
    const auto* format = llvm::dyn_cast<clang::StringLiteral>(call->getArg(0)->IgnoreParenCasts());
    if (format == nullptr && !schema::Mentions(program, "%%")) continue;
    std::optional<Edits> edits = format != nullptr && format->isOrdinary()
                                     ? EditsFor(context, *call, *format)
                                     : std::nullopt;
    if (edits) {
      all.merge(*edits);
    } else if (unfixed.empty()) {
      unfixed = "the %% of the printf at " + FileAndLine(context, call->getBeginLoc());
    }
  }
  for (const auto& [place, edit] : all) {
    for (v1::ProgramFile& file : *program.mutable_files()) {
      if (file.name() != place.first) continue;
      file.mutable_text()->replace(place.second, edit.removed_bytes, edit.added);
    }
  }
  return unfixed;
}

}  // namespace encke::kernels::hazards
