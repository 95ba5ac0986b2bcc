// Finds the memory that a CUDA kernel reaches other than through its pointer parameters. Addresses
// differ from device to device, so a call binds each such buffer after the kernel's own arguments.
#pragma once

#include <variant>
#include <vector>

#include "clang/AST/DeclCXX.h"
#include "kernels/port/common/original.h"

namespace encke::kernels {

struct BoundExtra {
  // A field, a base class, or an index.
  using Step = std::variant<const clang::FieldDecl*, clang::QualType, uint64_t>;

  v1::Extra extra;
  // For a VARIABLE.
  const clang::VarDecl* variable = nullptr;
  // For a POINTER: the way to it from its parameter.
  std::vector<Step> path;
};

// Throws a Refusal if there are too many.
std::vector<BoundExtra> FindBoundExtras(const Original& original);

// The type of a TEXTURE.
clang::QualType TextureLayoutType(clang::ASTContext& context);

}  // namespace encke::kernels
