// The parameters that a port from CUDA has after the kernel's own.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

// Their values for one step of a job.
class Extras {
 public:
  // `extras` outlives this.
  static absl::StatusOr<Extras> For(const Device& device, std::span<const v1::Extra> extras,
                                    const v1::Call& call);

  absl::Status Pass(cl_kernel kernel, const v1::Call& call) const;
  // Once the launches have ended: CRASH if an assertion failed.
  absl::Status CheckForFault(const Device& device) const;

 private:
  std::span<const v1::Extra> extras_;
  // One for each, null unless it is a buffer that has a value.
  std::vector<MemoryHandle> memory_;
};

}  // namespace encke::opencl
