// Launches CUDA kernels.
#pragma once

#include "executor/backend.h"
#include "executor/cuda/compiler.h"
#include "executor/cuda/devices.h"
#include "executor/cuda/queue.h"

namespace encke::cuda {

executor::KernelOrError MakeKernel(const Driver& driver, const Device& device,
                                   const v1::Program& program, Binary binary);

// Checks the schedule's steps. The result launches them on `queue`.
absl::StatusOr<std::unique_ptr<executor::Launcher>> MakeLauncher(Queue& queue,
                                                                 const executor::Schedule& schedule,
                                                                 bool timed);

}  // namespace encke::cuda
