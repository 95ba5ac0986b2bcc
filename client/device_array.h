// A handle to mutable memory in a Context.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "client/array.h"

namespace encke::client {

struct Allocation;

// Cheap to copy, and thread-safe. Copies and views share the memory, which is freed with the last
// of them. Commands that were queued before then still get it.
class DeviceArray {
 public:
  const Layout& layout() const { return layout_; }
  uint64_t size_bytes() const { return size_bytes_; }

  // A view of `count` rows from `first`, along the first axis. The array must be in C order.
  absl::StatusOr<DeviceArray> Slice(uint64_t first, uint64_t count) const;
  // A view of any of the bytes, under another type and shape or as raw bytes.
  absl::StatusOr<DeviceArray> View(uint64_t offset, uint64_t size_bytes, Layout layout = {}) const;

  // Private to the library.
  DeviceArray(std::shared_ptr<const Allocation> allocation, uint64_t offset, uint64_t size_bytes,
              Layout layout)
      : allocation_(std::move(allocation)),
        offset_(offset),
        size_bytes_(size_bytes),
        layout_(std::move(layout)) {}
  const Allocation& allocation() const { return *allocation_; }
  uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<const Allocation> allocation_;
  uint64_t offset_;
  uint64_t size_bytes_;
  Layout layout_;
};

}  // namespace encke::client
