// Which options a user may pass to a device's compiler.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Only those that change the code, and none that names a file or reaches the compiler's insides.
absl::Status CheckBuildOptions(const v1::KernelSource& source);

}  // namespace encke::kernels
