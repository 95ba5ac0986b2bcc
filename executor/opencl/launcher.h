// Sets the arguments of a call's OpenCL kernels, and launches them.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "executor/opencl/extras.h"
#include "executor/opencl/kernel.h"
#include "executor/opencl/queue.h"

namespace encke::opencl {

class Launcher final : public executor::Launcher {
 public:
  static absl::StatusOr<std::unique_ptr<Launcher>> Create(
      Queue& queue, const executor::Schedule& schedule,
      std::span<const executor::KernelBuffer> buffers, bool timed);
  Launcher(Queue& queue, bool timed) : queue_(queue), timed_(timed) {}

  void Introduce(uint32_t slot, const executor::View& view) override;
  absl::Status Launch(size_t step, const executor::Slots& slots,
                      std::span<const executor::KernelBuffer> buffers,
                      executor::Reporter& reporter) override;
  // Call after the launches have ended. Returns CRASH if a port's assertion failed.
  absl::Status CheckForFault() const;

 private:
  struct Step {
    Kernel& kernel;
    const v1::Call& call;
    executor::Geometry geometry;
    Extras extras;
    // By the position of the argument.
    std::map<int, SamplerHandle> samplers;
  };

  Queue& queue_;
  const bool timed_;
  std::vector<Step> steps_;
  // For each step, the buffers of its first launch. Only for a device with memory banks.
  std::vector<executor::Slots> first_slots_;
};

}  // namespace encke::opencl
