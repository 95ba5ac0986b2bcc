// Allocates GPU memory.
#pragma once

#include <cstdint>
#include <deque>

#include "executor/backend.h"
#include "executor/cuda/driver.h"

namespace encke::cuda {

// An allocation, and what the queue knows of the commands that use it.
struct Block final : executor::Memory {
  static Block& Of(const executor::View& view) { return static_cast<Block&>(*view.memory); }

  Address start = 0;
  // The numbers of the latest launch and copy that use it, of the latest that write it, and of its
  // latest download.
  uint64_t last_launch = 0;
  uint64_t last_writing_launch = 0;
  uint64_t last_copy = 0;
  uint64_t last_writing_copy = 0;
  uint64_t last_download = 0;
};

// 0 for a view that has no memory.
inline Address AddressOf(const executor::View& view) {
  return view.memory ? Block::Of(view).start + view.offset : 0;
}

// Freed blocks are kept for reuse, since the driver takes longer to allocate and free than a small
// kernel takes to run. No block may outlive this object.
class DeviceMemory {
 public:
  explicit DeviceMemory(const Driver& driver) : driver_(driver) {}
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory() { Release(); }

  absl::StatusOr<executor::MemoryPtr> Allocate(uint64_t size_bytes);
  void Release() { TrimSpare(0); }
  uint64_t spare_bytes() const { return spare_bytes_; }

 private:
  struct Spare {
    Address start;
    uint64_t size_bytes;
  };

  absl::StatusOr<Address> AllocateAfresh(uint64_t size_bytes);
  void TrimSpare(size_t most_blocks);

  const Driver& driver_;
  // Oldest first.
  std::deque<Spare> spare_;
  uint64_t spare_bytes_ = 0;
};

}  // namespace encke::cuda
