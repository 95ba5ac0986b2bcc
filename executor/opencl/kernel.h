// Launches OpenCL kernels.
#pragma once

#include <string>

#include "executor/backend.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

// `built` is the build of `program`, and must have a kernel called `name`.
executor::KernelOrError MakeKernel(const Device& device, const v1::Program& program,
                                   ProgramHandle built, const std::string& name);

// Implements executor::Backend::Run.
absl::StatusOr<executor::RunTimes> RunSchedule(const Device& device,
                                               const executor::Schedule& schedule,
                                               std::span<executor::HostBuffer> buffers,
                                               executor::Reporter& reporter);

}  // namespace encke::opencl
