// Tracks the source location that is being ported, and records refusals and device needs there.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "clang/AST/ASTContext.h"
#include "kernels/reader/needs.h"

namespace encke::kernels {

// Says why a kernel cannot be ported. It is thrown from any depth, and caught in PortOf.
struct Refusal {
  std::string reason;
};

class Diagnostics {
 public:
  // Sets the current location for its lifetime. Code in the prelude is attributed to its caller.
  class Scope {
   public:
    Scope(Diagnostics& diag, clang::SourceLocation location);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    Diagnostics& diag_;
    clang::SourceLocation previous_;
  };

  // Why the port needs doubles. Of the causes that occur, the last in this list is reported.
  enum class DoubleCause { kResult, kLiteral, kWritten };

  Diagnostics(clang::ASTContext& context, clang::SourceLocation start)
      : context_(context), location_(start) {}

  clang::ASTContext& context() const { return context_; }
  clang::SourceLocation& location() { return location_; }
  unsigned Line() const;

  [[noreturn]] void Refuse(absl::string_view construct) const;

  // Records that the port needs a capability of the device, such as fp64. The first cause is kept.
  void Need(const std::string& capability, absl::string_view cause);
  void NeedDouble(DoubleCause kind, absl::string_view literal = "");
  bool Needs(const std::string& capability) const { return causes_.contains(capability); }
  const Causes& causes() const { return causes_; }

 private:
  clang::ASTContext& context_;
  clang::SourceLocation location_;
  int depth_ = 0;
  Causes causes_;
  DoubleCause double_ = DoubleCause::kResult;
};

}  // namespace encke::kernels
