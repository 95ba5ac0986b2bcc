#include "worker/cuda/device_memory.h"

#include "base/status.h"
#include "base/units.h"

namespace encke::cuda {
namespace {

using executor::HostBuffer;

constexpr uint64_t kMaxKeptBytes = 512 * kMiB;

// Kernels may count on the 256 bytes to which cudaMalloc aligns.
uint64_t Footprint(const HostBuffer& buffer) {
  return buffer.stays || buffer.block ? 0 : (buffer.bytes.size() + 255) / 256 * 256;
}

// What a DeviceBlock points to.
class Allocation {
 public:
  Allocation(const Driver& driver, Address start) : driver_(driver), start_(start) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { driver_.memory_free(start_); }

  static Address StartOf(const executor::DeviceBlock& block) {
    return static_cast<const Allocation*>(block.get())->start_;
  }

 private:
  const Driver& driver_;
  Address start_;
};

}  // namespace

absl::StatusOr<std::vector<Address>> DeviceMemory::CopyIn(std::span<HostBuffer> buffers) {
  uint64_t total_bytes = 0;
  for (const HostBuffer& buffer : buffers) total_bytes += Footprint(buffer);
  ENCKE_TRY(Reserve(total_bytes));
  std::vector<Address> addresses;
  addresses.reserve(buffers.size());
  Address next = start_;
  for (HostBuffer& buffer : buffers) {
    const std::span<char> bytes = buffer.bytes;
    Address& address = addresses.emplace_back();
    if (bytes.empty()) continue;
    if (buffer.block) {
      address = Allocation::StartOf(buffer.block);
      continue;
    }
    if (buffer.stays) {
      ENCKE_ASSIGN(address, Allocate(bytes.size()));
      buffer.block = std::make_shared<Allocation>(driver_, address);
    } else {
      address = std::exchange(next, next + Footprint(buffer));
    }
    ENCKE_TRY(driver_.Check(buffer.zeros
                                ? driver_.memory_set(address, 0, bytes.size())
                                : driver_.copy_to_device(address, bytes.data(), bytes.size()),
                            "copying a buffer to the GPU"));
  }
  return addresses;
}

absl::Status DeviceMemory::CopyOut(std::span<HostBuffer> buffers,
                                   std::span<const Address> addresses) const {
  for (size_t position = 0; position < buffers.size(); ++position) {
    if (!buffers[position].copy_back) continue;
    buffers[position].overwritten = true;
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

absl::StatusOr<Address> DeviceMemory::Allocate(uint64_t size_bytes) const {
  Address start = 0;
  ENCKE_TRY(driver_.Check(driver_.memory_allocate(&start, size_bytes),
                          absl::StrCat("allocating ", FormatBytes(size_bytes), " on the GPU")));
  return start;
}

absl::Status DeviceMemory::Reserve(uint64_t size_bytes) {
  if (size_bytes <= size_bytes_) return absl::OkStatus();
  Release();
  ENCKE_ASSIGN(start_, Allocate(size_bytes));
  size_bytes_ = size_bytes;
  return absl::OkStatus();
}

}  // namespace encke::cuda
