// The cl_mem handles that one launch gets for its views and images.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "executor/opencl/queue.h"

namespace encke::opencl {

class MemoryArguments {
 public:
  MemoryArguments(Queue& queue, const executor::Slots& slots,
                  std::span<const executor::KernelBuffer> buffers)
      : queue_(queue), device_(queue.device()), slots_(slots), buffers_(buffers) {}

  // Null for a slot that has no bytes.
  absl::StatusOr<cl_mem> BufferFor(uint32_t slot);
  // `access` is the parameter's, if the runtime tells it.
  absl::StatusOr<cl_mem> ImageFor(uint32_t slot, const v1::Image& layout,
                                  std::optional<cl_mem_flags> access);
  // Call once the launch is queued. Copies back what it writes to temporary memory.
  absl::Status AfterLaunch();

 private:
  absl::StatusOr<cl_mem> PartOf(cl_mem whole, uint32_t slot);
  // For a view that starts where the device cannot begin a buffer.
  absl::StatusOr<cl_mem> CopyOf(uint32_t slot);

  Queue& queue_;
  const Device& device_;
  const executor::Slots& slots_;
  std::span<const executor::KernelBuffer> buffers_;
  // By slot, so that aliases share a handle. The runtime keeps these until the launch has ended.
  std::map<uint32_t, MemoryHandle> parts_;
  std::map<uint32_t, executor::View> copies_;
  struct TemporaryImage {
    Image image;
    uint32_t slot;
    bool written;
  };
  std::vector<TemporaryImage> images_;
};

}  // namespace encke::opencl
