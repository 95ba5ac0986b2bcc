// The extra parameters that a kernel ported from CUDA takes after its own. See v1::Extra.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"
#include "executor/opencl/devices.h"

namespace encke::opencl {

// The local memory that a launch gives to one extra. 0 unless it is of such a kind.
uint64_t LocalBytesOf(const v1::Extra& extra, const v1::Launch& launch);

// The values of the extra parameters for one step of a job.
class Extras {
 public:
  // `extras` must outlive the result. They are those that the call does not bind. `earlier` are
  // those of another step with the same kernel, if there is one, whose variables these then share.
  static absl::StatusOr<Extras> For(const Device& device, std::span<const v1::Extra> extras,
                                    const v1::Call& call, const Extras* earlier);

  absl::Status Pass(cl_kernel kernel, const v1::Call& call) const;
  // Call after the launches have ended. Returns CRASH if an assertion failed.
  absl::Status CheckForFault(const Device& device) const;

 private:
  std::span<const v1::Extra> extras_;
  // One for each extra. Null unless the extra is a buffer that has a value.
  std::vector<MemoryHandle> memory_;
};

}  // namespace encke::opencl
