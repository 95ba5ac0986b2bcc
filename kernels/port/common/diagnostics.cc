#include "kernels/port/common/diagnostics.h"

#include "absl/strings/str_cat.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/ast.h"

namespace encke::kernels {
namespace {

// A recursive walk opens a Scope at each level, so this bounds the depth of its stack.
constexpr int kMaxDepth = 1000;

}  // namespace

Diagnostics::Scope::Scope(Diagnostics& diag, clang::SourceLocation location)
    : diag_(diag), previous_(diag.location_) {
  if (diag.depth_ == kMaxDepth) diag.Refuse("code that is nested too deeply");
  ++diag.depth_;
  const clang::SourceManager& sources = diag.context_.getSourceManager();
  if (location.isValid() && !sources.isInSystemHeader(sources.getExpansionLoc(location))) {
    diag.location_ = location;
  }
}

Diagnostics::Scope::~Scope() {
  --diag_.depth_;
  diag_.location_ = previous_;
}

unsigned Diagnostics::Line() const {
  const clang::SourceManager& sources = context_.getSourceManager();
  return std::max(1U, sources.getPresumedLineNumber(sources.getExpansionLoc(location_)));
}

void Diagnostics::Refuse(absl::string_view construct) const {
  throw Refusal{absl::StrCat(construct, " at ", FileAndLine(context_, location_))};
}

void Diagnostics::Need(const std::string& capability, absl::string_view cause) {
  if (Needs(capability)) return;
  causes_[capability] = absl::StrCat(cause, " at ", FileAndLine(context_, location_));
}

void Diagnostics::NeedDouble(DoubleCause kind, absl::string_view literal) {
  if (Needs("fp64") && kind <= double_) return;
  double_ = kind;
  const std::string where = FileAndLine(context_, location_);
  causes_["fp64"] =
      kind == DoubleCause::kLiteral
          ? absl::StrCat("the literal ", literal, " at ", where, "; an f suffix makes it single")
          : absl::StrCat("a double at ", where);
}

}  // namespace encke::kernels
