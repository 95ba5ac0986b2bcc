// Turns a format of OpenCL's printf into one of CUDA's, which has no vectors and fewer lengths.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/port/to_cuda/numeric_type.h"

namespace encke::kernels::to_cuda {

struct PrintArgument {
  std::string name;
  // Unset for a pointer.
  std::optional<Shape> shape;
};

// A call of CUDA's printf. An error's message is the construct that has no port.
absl::StatusOr<std::string> PrintCall(absl::string_view format,
                                      const std::vector<PrintArgument>& arguments);

}  // namespace encke::kernels::to_cuda
