#include "worker/cuda/device_memory.h"

#include "base/status.h"
#include "base/units.h"

namespace encke::cuda {
namespace {

using executor::HostBuffer;

constexpr uint64_t kMaxKeptBytes = 512 * kMiB;

// Kernels may count on the 256 bytes to which cudaMalloc aligns.
uint64_t Footprint(const HostBuffer& buffer) { return (buffer.bytes.size() + 255) / 256 * 256; }

}  // namespace

absl::StatusOr<std::vector<Address>> DeviceMemory::CopyIn(std::span<const HostBuffer> buffers) {
  uint64_t total_bytes = 0;
  for (const HostBuffer& buffer : buffers) total_bytes += Footprint(buffer);
  ENCKE_TRY(Reserve(total_bytes));
  std::vector<Address> addresses;
  addresses.reserve(buffers.size());
  Address next = start_;
  for (const HostBuffer& buffer : buffers) {
    const std::span<char> bytes = buffer.bytes;
    addresses.push_back(bytes.empty() ? 0 : next);
    if (bytes.empty()) continue;
    ENCKE_TRY(driver_.Check(buffer.zeros ? driver_.memory_set(next, 0, bytes.size())
                                         : driver_.copy_to_device(next, bytes.data(), bytes.size()),
                            "copying a buffer to the GPU"));
    next += Footprint(buffer);
  }
  return addresses;
}

absl::Status DeviceMemory::CopyOut(std::span<const HostBuffer> buffers,
                                   std::span<const Address> addresses) const {
  for (size_t position = 0; position < buffers.size(); ++position) {
    if (!buffers[position].copy_back) continue;
    const std::span<char> bytes = buffers[position].bytes;
    ENCKE_TRY(driver_.Check(driver_.copy_to_host(bytes.data(), addresses[position], bytes.size()),
                            "reading the kernel's results"));
  }
  return absl::OkStatus();
}

void DeviceMemory::Recycle() {
  if (size_bytes_ > kMaxKeptBytes) Release();
}

void DeviceMemory::Release() {
  if (size_bytes_ > 0) driver_.memory_free(start_);
  size_bytes_ = 0;
}

absl::Status DeviceMemory::Reserve(uint64_t size_bytes) {
  if (size_bytes <= size_bytes_) return absl::OkStatus();
  Release();
  ENCKE_TRY(driver_.Check(driver_.memory_allocate(&start_, size_bytes),
                          absl::StrCat("allocating ", FormatBytes(size_bytes), " on the GPU")));
  size_bytes_ = size_bytes;
  return absl::OkStatus();
}

}  // namespace encke::cuda
