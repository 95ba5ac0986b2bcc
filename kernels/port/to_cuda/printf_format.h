// Translates an OpenCL printf to CUDA's, which has no vector formats and fewer length modifiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_cuda/numeric_type.h"
#include "llvm/ADT/StringRef.h"

namespace encke::kernels::to_cuda {

struct PrintfArgument {
  std::string name;
  // Unset for a pointer.
  std::optional<NumericType> numeric;
};

// Returns a call of CUDA's printf, or refuses a format that cannot be ported.
std::string TranslatePrintf(const Diagnostics& diag, llvm::StringRef format,
                            const std::vector<PrintfArgument>& arguments);

}  // namespace encke::kernels::to_cuda
