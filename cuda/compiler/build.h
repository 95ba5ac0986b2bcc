// Builds a CUDA program as nvcc would, for Encke's runtime.
#pragma once

#include "cuda/compiler/nvcc_flags.h"

namespace encke::cc {

// The folder that is laid out as NVIDIA's toolkit is.
std::filesystem::path ToolkitFolder();

// ABORTED if a compiler or the linker failed, whose own messages go to standard error.
absl::Status Build(const NvccFlags& flags);

}  // namespace encke::cc
