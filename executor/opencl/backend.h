// Builds OpenCL programs.
#pragma once

#include <memory>

#include "executor/backend.h"

namespace encke::opencl {

absl::StatusOr<std::unique_ptr<executor::Backend>> OpenBackend(size_t device_index);

}  // namespace encke::opencl
