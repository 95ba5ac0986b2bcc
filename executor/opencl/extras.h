// The extra parameters that a kernel ported from CUDA takes after its own. See v1::Extra.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

// The values of the extra parameters for one step of a job.
class Extras {
 public:
  // `extras` must outlive the result.
  static absl::StatusOr<Extras> For(const Device& device, std::span<const v1::Extra> extras,
                                    const v1::Call& call);

  absl::Status Pass(cl_kernel kernel, const v1::Call& call) const;
  // Call after the launches have ended. Returns CRASH if an assertion failed.
  absl::Status CheckForFault(const Device& device) const;

 private:
  std::span<const v1::Extra> extras_;
  // One for each extra. Null unless the extra is a buffer that has a value.
  std::vector<MemoryHandle> memory_;
};

}  // namespace encke::opencl
