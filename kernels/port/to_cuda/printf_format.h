// Translates an OpenCL printf to CUDA's, which has no vector formats and fewer length modifiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

struct PrintfArgument {
  std::string name;
  // Unset for a pointer.
  std::optional<NumericType> numeric;
};

// Returns a call of CUDA's printf. An error's message names the construct that cannot be ported.
absl::StatusOr<std::string> TranslatePrintf(absl::string_view format,
                                            const std::vector<PrintfArgument>& arguments);

}  // namespace encke::kernels::to_cuda
