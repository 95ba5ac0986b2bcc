// An OpenCL buffer, and the image that stands for part of it.
#pragma once

#include <optional>

#include "executor/backend.h"
#include "executor/opencl/images.h"

namespace encke::opencl {

// An array's bytes are in a buffer. A kernel that takes them as an image gets a copy, which lasts:
// bytes move between the two only when one is used after the other has been written.
class Memory final : public executor::Memory {
 public:
  // With `host`, the buffer uses those bytes.
  static absl::StatusOr<std::shared_ptr<Memory>> Create(const Device& device, uint64_t size_bytes,
                                                        executor::Writers writers,
                                                        char* host = nullptr);
  Memory(const Device& device, MemoryHandle buffer, uint64_t size_bytes, char* in_place)
      : device_(device), buffer_(std::move(buffer)), size_bytes_(size_bytes), in_place_(in_place) {}
  static Memory& Of(const executor::View& view) { return static_cast<Memory&>(*view.memory); }

  // Both return a handle that is up to date for the next command in the queue.
  absl::StatusOr<cl_mem> AsBuffer(bool written);
  absl::StatusOr<cl_mem> AsImage(const v1::Image& layout, const executor::View& view, bool written);

  uint64_t size_bytes() const { return size_bytes_; }
  // The host's bytes, if the device works on those very bytes. Otherwise null.
  char* in_place() const { return in_place_; }
  bool image_is_newer() const { return newer_ == Newer::kImage; }

  // No queued command uses the memory once the queue has waited this many times.
  uint64_t busy_until = 0;

 private:
  enum class Newer { kNeither, kBuffer, kImage };

  const Device& device_;
  MemoryHandle buffer_;
  const uint64_t size_bytes_;
  char* const in_place_;
  std::optional<Image> image_;
  // The image's serialized layout, and where it starts in the buffer.
  std::string image_layout_;
  uint64_t image_offset_ = 0;
  Newer newer_ = Newer::kBuffer;
};

}  // namespace encke::opencl
