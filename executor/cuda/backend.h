// Opens a GPU and builds CUDA programs for it.
#pragma once

#include <memory>

#include "executor/backend.h"

namespace encke::cuda {

absl::StatusOr<std::unique_ptr<executor::Backend>> OpenBackend(size_t device_index);

}  // namespace encke::cuda
