// Allocates GPU memory for a job's buffers, and copies them in and out.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "executor/backend.h"
#include "executor/cuda/copier.h"

namespace encke::cuda {

// One arena holds all the buffers that do not stay resident. It is kept for the next job, since the
// driver takes longer to allocate and free than a small kernel takes to run. Resident buffers have
// blocks of their own, which are reused for the same reason and must not outlive this object.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Driver& driver) : driver_(driver) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { Release(); }

  absl::Status Open() { return copier_.Open(); }

  // Returns each buffer's address, or 0 if it is empty. The previous job's arena is reused.
  absl::StatusOr<std::vector<Address>> CopyIn(std::span<executor::HostBuffer> buffers);
  // Call BeginCopyOut once the kernels are launched, and FinishCopyOut once they have succeeded.
  absl::Status BeginCopyOut(std::span<const executor::HostBuffer> buffers,
                            std::span<const Address> addresses);
  absl::Status FinishCopyOut(std::span<executor::HostBuffer> buffers);

  // Ends a job. A large arena is freed at once, for the sake of other executors on this GPU.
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
  Address arena_ = 0;
  uint64_t arena_bytes_ = 0;
};

}  // namespace encke::cuda
