// The GPUs that NVIDIA's driver shows this process.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/executor.pb.h"
#include "executor/cuda/driver.h"
#include "executor/cuda/nvrtc.h"

namespace encke::cuda {

// What can be learned without creating a context, which takes hundreds of MiB of GPU memory.
struct Device {
  int handle = 0;
  v1::Device description;
  // 90 for sm_90.
  int architecture = 0;
  // The shared memory that a block may have without opting in to more.
  uint64_t default_shared_bytes = 0;
  absl::StatusOr<Nvrtc> nvrtc;

  const v1::Runtime& runtime() const { return description.runtimes(0); }
};

internal::Discovery Discover(const std::set<std::string>& known);

absl::StatusOr<Device> FindDevice(const Driver& driver, const std::string& key);

}  // namespace encke::cuda
