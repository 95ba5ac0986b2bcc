// Lists the kernels and detects the variables in a CUBIN (an ELF file) or in PTX (text).
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::cuda {

struct CubinContents {
  // Mangled, and sorted.
  std::vector<std::string> kernels;
  // The module has __device__ variables, which could carry state from one launch to the next.
  bool has_variables = false;
};

absl::StatusOr<CubinContents> ReadCubin(absl::string_view cubin);
// Takes a CUBIN or PTX.
absl::StatusOr<CubinContents> ReadModule(absl::string_view module);

}  // namespace encke::cuda
