#include "kernels/port/to_opencl/diagnostics.h"

#include "absl/strings/str_cat.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/place.h"

namespace encke::kernels::to_opencl {
namespace {

// Every recursive walk makes a visit, so this bounds the stack.
constexpr int kMaxDepth = 1000;

}  // namespace

Site::Visit::Visit(Site& site, clang::SourceLocation location)
    : site_(site), previous_(site.location_) {
  if (site.depth_ == kMaxDepth) site.Refuse("code that is nested too deeply");
  ++site.depth_;
  const clang::SourceManager& sources = site.context_.getSourceManager();
  if (location.isValid() && !sources.isInSystemHeader(sources.getExpansionLoc(location))) {
    site.location_ = location;
  }
}

Site::Visit::~Visit() {
  --site_.depth_;
  site_.location_ = previous_;
}

unsigned Site::Line() const {
  const clang::SourceManager& sources = context_.getSourceManager();
  return std::max(1U, sources.getPresumedLineNumber(sources.getExpansionLoc(location_)));
}

void Site::Refuse(absl::string_view construct) const {
  throw Refusal{absl::StrCat(construct, " at ", PlaceOf(context_, location_))};
}

void Site::Need(const std::string& capability, absl::string_view cause) {
  if (Needs(capability)) return;
  causes_[capability] = absl::StrCat(cause, " at ", PlaceOf(context_, location_));
}

void Site::NeedDouble(Double kind, absl::string_view literal) {
  if (Needs("fp64") && kind <= double_) return;
  double_ = kind;
  const std::string place = PlaceOf(context_, location_);
  causes_["fp64"] = kind == Double::kLiteral ? absl::StrCat("the literal ", literal, " at ", place,
                                                            "; an f suffix makes it single")
                                             : absl::StrCat("a double at ", place);
}

void Site::AddNeeds(v1::Port& port) const {
  for (const auto& [capability, cause] : causes_) {
    port.add_needs(capability);
    v1::Need& need = *port.add_causes();
    need.set_capability(capability);
    need.set_cause(cause);
  }
}

}  // namespace encke::kernels::to_opencl
