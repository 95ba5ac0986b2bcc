#include "cuda/runtime/device_memory.h"

#include "proto/runtimes.h"

namespace encke::cudart {
namespace {

// An address is 01, then 22 bits that number its range, then 40 bits within that range.
constexpr int kRangeBits = 40;
constexpr uint64_t kRanges = 1 << 22;
constexpr int64_t kMiddle = int64_t{1} << (kRangeBits - 1);
// A GPU allocates in such units, so kernels that read a little past their end work there.
constexpr uint64_t kGranuleBytes = 512;

uint64_t RangeOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer) >> kRangeBits; }

int64_t OffsetOf(const void* pointer) {
  return reinterpret_cast<int64_t>(pointer) % (2 * kMiddle) - kMiddle;
}

}  // namespace

bool DeviceMemory::IsDeviceAddress(const void* pointer) { return RangeOf(pointer) / kRanges == 1; }

uint64_t DeviceMemory::capacity_bytes() const {
  const v1::Device& best = client::BestDevice(commands_.pool().eligible);
  return std::min({best.memory_bytes(), schema::RoomForContexts(best), uint64_t{kMiddle}});
}

client::DeviceArray DeviceMemory::NewArray(uint64_t size_bytes) {
  Require(size_bytes <= capacity_bytes() - used_bytes_, cudaErrorMemoryAllocation);
  const uint64_t granules = (size_bytes + kGranuleBytes - 1) / kGranuleBytes;
  absl::StatusOr<client::DeviceArray> array =
      commands_.context().Zeros({}, granules * kGranuleBytes);
  if (!array.ok() && !client::FailureKindOf(array.status())) {
    Say(array.status().message());
    throw Error{cudaErrorMemoryAllocation};
  }
  return commands_.ValueOf(std::move(array));
}

char* DeviceMemory::Allocate(uint64_t size_bytes) {
  if (size_bytes == 0) return nullptr;
  Allocation allocation{NewArray(size_bytes), size_bytes};
  // A range is reused as late as can be, so that a pointer to freed memory leads nowhere.
  while (allocations_.contains(kRanges + ranges_given_ % kRanges)) ++ranges_given_;
  const uint64_t range = kRanges + ranges_given_++ % kRanges;
  allocations_.emplace(range, std::move(allocation));
  used_bytes_ += size_bytes;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows it.
  return reinterpret_cast<char*>((range << kRangeBits) + kMiddle);
}

void DeviceMemory::Free(const void* pointer) {
  const auto found = allocations_.find(RangeOf(pointer));
  Require(found != allocations_.end() && OffsetOf(pointer) == 0);
  used_bytes_ -= found->second.size_bytes;
  allocations_.erase(found);
}

void DeviceMemory::FreeAll() {
  allocations_.clear();
  used_bytes_ = 0;
}

std::optional<Pointee> DeviceMemory::Find(const void* pointer) const {
  const auto found = allocations_.find(RangeOf(pointer));
  if (found == allocations_.end()) return std::nullopt;
  return Pointee{found->second.array, OffsetOf(pointer)};
}

client::DeviceArray DeviceMemory::View(const void* pointer, uint64_t size_bytes) const {
  const auto found = allocations_.find(RangeOf(pointer));
  Require(found != allocations_.end());
  const auto& [array, allocated_bytes] = found->second;
  const uint64_t offset = OffsetOf(pointer);
  Require(offset <= allocated_bytes && size_bytes <= allocated_bytes - offset);
  return commands_.ValueOf(array.View(offset, size_bytes));
}

}  // namespace encke::cudart
