// A context's arrays, which last from one command to the next.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "executor/backend.h"
#include "executor/guarded_pages.h"
#include "proto/commands.h"

namespace encke::executor {

// On a device with memory of its own, an array moves there when a command first needs it. If there
// is no room, the arrays that have been idle for longest are spilled to the host's memory.
class ContextMemory {
 public:
  explicit ContextMemory(Backend& backend)
      : backend_(backend), capacity_bytes_(schema::ArrayCapacityOf(backend.memory_bytes())) {}

  absl::Status Allocate(uint64_t number, uint64_t size_bytes);
  absl::Status Free(uint64_t number);
  // Checks the ranges, and keeps their arrays on the device until the next call.
  absl::StatusOr<std::vector<View>> Pin(std::span<const v1::MemoryRange* const> ranges);
  absl::Status SpillAll();
  // Call once the queue has finished, so that nothing uses the host memory of freed arrays.
  void ReleaseRetired() { retired_.clear(); }

  // The size of the arrays that are in the device's own memory.
  uint64_t resident_bytes() const { return resident_bytes_; }

 private:
  struct Array {
    uint64_t size_bytes;
    // The bytes, if the device shares the host's memory or the array is spilled. With neither this
    // nor `device`, the array holds zeros.
    std::optional<GuardedPages> host;
    MemoryPtr device;
    // The value of `pins_` when a command last used it.
    uint64_t last_pin = 0;
  };

  absl::Status MoveToDevice(Array& array);
  // Returns false if every array on the device is pinned.
  absl::StatusOr<bool> SpillIdlest();
  absl::Status Spill(Array& array);
  void Retire(std::optional<GuardedPages>& host);

  Backend& backend_;
  const uint64_t capacity_bytes_;
  absl::node_hash_map<uint64_t, Array> arrays_;
  std::vector<GuardedPages> retired_;
  uint64_t resident_bytes_ = 0;
  uint64_t pins_ = 0;
};

}  // namespace encke::executor
