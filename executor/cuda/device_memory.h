// A job's buffers on the GPU.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "executor/cuda/copier.h"
#include "executor/backend.h"

namespace encke::cuda {

// One allocation holds all buffers that do not stay, and is kept for the next job: the driver takes
// longer to allocate and free than a small kernel takes to run. Blocks that have stayed are
// reused for the same reason, and must not outlive this.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Driver& driver) : driver_(driver) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { Release(); }

  absl::Status Open() { return copier_.Open(); }

  // An address for each buffer, or 0 if it is empty. They replace those of the call before.
  absl::StatusOr<std::vector<Address>> CopyIn(std::span<executor::HostBuffer> buffers);
  // The first comes as soon as the kernels are launched, and the second once they have succeeded.
  absl::Status BeginCopyOut(std::span<const executor::HostBuffer> buffers,
                            std::span<const Address> addresses);
  absl::Status FinishCopyOut(std::span<executor::HostBuffer> buffers);

  // Ends a job. A large allocation is freed at once, for the other executors on this GPU.
  void Recycle();
  void Release();

 private:
  // What a DeviceBlock points to.
  struct Block {
    Address start;
    uint64_t size_bytes;
  };

  absl::StatusOr<Address> Allocate(uint64_t size_bytes);
  absl::StatusOr<executor::DeviceBlock> TakeBlock(uint64_t size_bytes);
  void TrimSpare(size_t most_blocks);
  absl::Status Reserve(uint64_t size_bytes);

  const Driver& driver_;
  Copier copier_{driver_};
  // Oldest first.
  std::deque<Block> spare_;
  Address start_ = 0;
  uint64_t size_bytes_ = 0;
};

}  // namespace encke::cuda
