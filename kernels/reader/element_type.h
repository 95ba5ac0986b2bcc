// Describes what a parameter or a symbol holds, with its members to any depth.
#pragma once

#include <cstdint>

#include "clang/AST/ASTContext.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// False if error recovery has affected the type, as when Clang substitutes int for an unknown name.
bool IsValidType(clang::QualType type, bool behind_pointer = false);

// Returns 0 for a type that has no size or is not valid.
uint64_t SizeOf(const clang::ASTContext& context, clang::QualType type);

// Use one per signature, since it limits the signature's size. A struct that exceeds the remaining
// budget is described without members, and so accepts only raw bytes.
class ElementDescriber {
 public:
  explicit ElementDescriber(const clang::ASTContext& context) : context_(context) {}

  void Describe(clang::QualType type, v1::Parameter& parameter);

 private:
  v1::Member MemberOf(clang::QualType type, int depth);
  // Returns false unless every field could be described.
  bool AddFields(const clang::RecordDecl& record, uint64_t offset_bytes, int depth,
                 v1::Member& parent);

  const clang::ASTContext& context_;
  int64_t budget_bytes_ = 1 << 20;
};

}  // namespace encke::kernels
