// Describes what a parameter or a symbol holds, with its members to any depth.
#pragma once

#include <cstdint>

#include "clang/AST/ASTContext.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// False if Clang has put int in the place of a type that it does not know, to go on after an error.
bool IsSound(clang::QualType type, bool behind_pointer = false);

// 0 for a type that has no size, or is not sound.
uint64_t SizeOf(const clang::ASTContext& context, clang::QualType type);

// One for each signature, whose size it limits. A struct that does not fit any more is given no
// members, and so takes only raw bytes.
class ElementDescriber {
 public:
  explicit ElementDescriber(const clang::ASTContext& context) : context_(context) {}

  void Describe(clang::QualType type, v1::Parameter& parameter);

 private:
  v1::Member MemberOf(clang::QualType type, int depth);
  // False if they cannot all be described.
  bool AddFields(const clang::RecordDecl& record, uint64_t offset_bytes, int depth,
                 v1::Member& parent);

  const clang::ASTContext& context_;
  int64_t budget_bytes_ = 1 << 20;
};

}  // namespace encke::kernels
