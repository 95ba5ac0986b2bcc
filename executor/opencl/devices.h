// The devices of every platform that the ICD loader shows this process.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/executor.pb.h"
#include "executor/opencl/api.h"

namespace encke::opencl {

// An open device, which its kernels share.
struct Device {
  cl_device_id id = nullptr;
  v1::Device description;
  ContextHandle context;
  // In order, with profiling.
  QueueHandle queue;
  bool shares_host_memory = false;
  // OpenCL lets a device with unified memory work on a copy. PoCL does not, so no read is needed.
  bool writes_in_place = false;
  // PoCL compiles a kernel again for each new shape of launch on a CPU.
  bool compiles_at_launch = false;
  // PoCL's single-threaded device compiles and runs inside the enqueue, and deadlocks on a user
  // event.
  bool runs_in_enqueue = false;
  // PoCL lists the image formats of one half-precision channel, but reads a constant from such an
  // image and drops every write.
  bool lacks_single_half_images = false;
  // XRT puts a buffer in a memory bank when it is first used, and only a kernel's argument tells
  // which bank that kernel can reach.
  bool has_memory_banks = false;
  uint64_t max_constant_bytes = 0;
  // A sub-buffer starts at a multiple of this.
  uint64_t buffer_alignment_bytes = 1;
  // The device can round float division and square roots correctly, as CUDA does.
  bool rounds_correctly = false;

  const v1::Runtime& runtime() const { return description.runtimes(0); }
};

internal::Discovery Discover(const std::set<std::string>& known);

absl::StatusOr<Device> OpenDevice(const std::string& key);

}  // namespace encke::opencl
