#include "kernels/reader/ast.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/Basic/SourceManager.h"

namespace encke::kernels {

std::string FileAndLine(const clang::ASTContext& context, clang::SourceLocation location) {
  const clang::SourceManager& sources = context.getSourceManager();
  const clang::PresumedLoc at = sources.getPresumedLoc(sources.getExpansionLoc(location));
  if (at.isInvalid()) return "an unknown line";
  return Printable(absl::StrCat(at.getFilename(), ":", at.getLine()));
}

}  // namespace encke::kernels
