// Finds a kernel in a user's own PTX or CUBIN.
#pragma once

#include "executor/cuda/compiler.h"

namespace encke::cuda {

// The program's entry may be mangled, as the source has it, or empty if there is only one.
absl::StatusOr<Binary> Prebuilt(const v1::Program& program, absl::string_view module);

}  // namespace encke::cuda
