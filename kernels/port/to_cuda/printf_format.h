// Translates an OpenCL printf to CUDA's, which has no vector formats and fewer length modifiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

struct PrintfArgument {
  std::string name;
  // Unset for a pointer.
  std::optional<NumericType> numeric;
};

// Returns a call of CUDA's printf, or refuses a format that cannot be ported.
std::string TranslatePrintf(const Diagnostics& diag, absl::string_view format,
                            const std::vector<PrintfArgument>& arguments);

}  // namespace encke::kernels::to_cuda
