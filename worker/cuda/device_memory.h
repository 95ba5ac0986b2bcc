// A job's buffers on the GPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/cuda/driver.h"
#include "worker/executor/backend.h"

namespace encke::cuda {

// One allocation holds all buffers that do not stay, and is kept for the next job: the driver takes
// longer to allocate and free than a small kernel takes to run.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Driver& driver) : driver_(driver) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { Release(); }

  // An address for each buffer, or 0 if it is empty. They replace those of the call before.
  absl::StatusOr<std::vector<Address>> CopyIn(std::span<executor::HostBuffer> buffers);
  absl::Status CopyOut(std::span<executor::HostBuffer> buffers,
                       std::span<const Address> addresses) const;

  // Ends a job. A large allocation is freed at once, for the other executors on this GPU.
  void Recycle();
  void Release();

 private:
  absl::StatusOr<Address> Allocate(uint64_t size_bytes) const;
  absl::Status Reserve(uint64_t size_bytes);

  const Driver& driver_;
  Address start_ = 0;
  uint64_t size_bytes_ = 0;
};

}  // namespace encke::cuda
