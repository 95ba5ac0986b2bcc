// The addresses that a program knows its device memory by.
//
// A context's arrays move from device to device, so these are made up. Each allocation is in the
// middle of a range of its own, far from any address of the host. Any pointer that is derived from
// it, even one before its start, then shows which allocation is meant.
#pragma once

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "cuda/runtime/command_stream.h"

namespace encke::cudart {

// What a kernel gets for a pointer.
struct Pointee {
  client::DeviceArray array;
  int64_t offset;
};

// For addresses of the host or of the device.
inline bool Overlap(std::span<const char> bytes, const void* start, uint64_t size_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(bytes.data());
  const auto other = reinterpret_cast<uintptr_t>(start);
  return first < other + size_bytes && other < first + bytes.size();
}

class DeviceMemory {
 public:
  explicit DeviceMemory(CommandStream& commands) : commands_(commands) {}

  // Whether the address is of this kind, even if its memory has been freed.
  static bool IsDeviceAddress(const void* pointer);

  // The memory holds zeros. Null for no bytes.
  char* Allocate(uint64_t size_bytes);
  void Free(const void* pointer);
  void FreeAll();
  // Memory without an address, which lasts as long as the result.
  client::DeviceArray NewArray(uint64_t size_bytes);

  std::optional<Pointee> Find(const void* pointer) const;
  // Fails unless all the bytes are in one allocation.
  client::DeviceArray View(const void* pointer, uint64_t size_bytes) const;

  uint64_t capacity_bytes() const;
  uint64_t used_bytes() const { return used_bytes_; }

 private:
  struct Allocation {
    // It may be larger than was asked for.
    client::DeviceArray array;
    uint64_t size_bytes;
  };

  CommandStream& commands_;
  // By the bits that all the addresses of a range have in common.
  absl::flat_hash_map<uint64_t, Allocation> allocations_;
  uint64_t ranges_given_ = 0;
  uint64_t used_bytes_ = 0;
};

}  // namespace encke::cudart
