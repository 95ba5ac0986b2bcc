// What OpenCL's build options mean for a port.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels::to_cuda {

// NVRTC's options for the program's own. An error's message names one whose effect is unknown.
absl::StatusOr<std::vector<std::string>> NvrtcOptions(const v1::Program& program);

}  // namespace encke::kernels::to_cuda
