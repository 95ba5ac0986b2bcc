// Which options a user may pass to a device's compiler.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Allows options that affect the generated code, but none that names a file or a compiler internal.
absl::Status CheckBuildOptions(const v1::KernelSource& source);

}  // namespace encke::kernels
