// What a CUBIN, which is an ELF file, or PTX, which is text, says of itself.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace encke::cuda {

struct CubinContents {
  // Mangled, and sorted.
  std::vector<std::string> kernels;
  // It has __device__ variables, in which one launch could leave something for the next.
  bool has_variables = false;
};

absl::StatusOr<CubinContents> ReadCubin(absl::string_view cubin);
// Either.
absl::StatusOr<CubinContents> ReadModule(absl::string_view module);

}  // namespace encke::cuda
