// Launches CUDA kernels.
#pragma once

#include "executor/backend.h"
#include "executor/cuda/compiler.h"
#include "executor/cuda/device_memory.h"
#include "executor/cuda/devices.h"

namespace encke::cuda {

// An open GPU, which its kernels share. Kernels are launched on the default stream.
struct Gpu {
  const Driver& driver;
  const Device& device;
  DeviceMemory& memory;
  // Recorded before and after a job's launches.
  EventHandle launched{nullptr, driver.event_destroy};
  EventHandle finished{nullptr, driver.event_destroy};
};

executor::KernelOrError MakeKernel(const Gpu& gpu, const v1::Program& program, Binary binary);

// Implements executor::Backend::Run.
absl::StatusOr<executor::RunTimes> RunSchedule(const Gpu& gpu, const executor::Schedule& schedule,
                                               std::span<executor::HostBuffer> buffers,
                                               executor::Reporter& reporter);

}  // namespace encke::cuda
