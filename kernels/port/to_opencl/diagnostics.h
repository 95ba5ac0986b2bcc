// The line of the original that is being ported, to which refusals and needs are put down.
#pragma once

#include <map>
#include <string>

#include "absl/strings/string_view.h"
#include "clang/Basic/SourceLocation.h"
#include "encke/v1/kernel.pb.h"

namespace clang {
class ASTContext;
}

namespace encke::kernels::to_opencl {

// Thrown from any depth, and caught in PortToOpenCl.
struct Refusal {
  std::string reason;
};

class Site {
 public:
  // Moves the site for as long as it lives. Code in the prelude is put down to its caller.
  class Visit {
   public:
    Visit(Site& site, clang::SourceLocation location);
    Visit(const Visit&) = delete;
    ~Visit();

   private:
    Site& site_;
    clang::SourceLocation previous_;
  };

  // Why there is a double. The last kind that occurs is the one to tell the user.
  enum class Double { kResult, kLiteral, kWritten };

  Site(clang::ASTContext& context, clang::SourceLocation start)
      : context_(context), location_(start) {}

  clang::ASTContext& context() const { return context_; }
  unsigned Line() const;

  [[noreturn]] void Refuse(absl::string_view construct) const;

  void Need(const std::string& capability, absl::string_view cause);
  void NeedDouble(Double kind, absl::string_view literal = "");
  bool Needs(const std::string& capability) const { return causes_.contains(capability); }
  void AddNeeds(v1::Port& port) const;

 private:
  clang::ASTContext& context_;
  clang::SourceLocation location_;
  int depth_ = 0;
  std::map<std::string, std::string> causes_;
  Double double_ = Double::kResult;
};

}  // namespace encke::kernels::to_opencl
