#include "cuda/runtime/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace encke::cudart {
namespace {

// Regions are compared in pieces of this size.
constexpr size_t kPieceBytes = 16 << 10;
constexpr size_t kMaxQueuedReads = 1024;

bool IsAllocated(HostMemory::Kind kind) {
  return kind == HostMemory::Kind::kManaged || kind == HostMemory::Kind::kPinned;
}

}  // namespace

void* HostMemory::Allocate(uint64_t size_bytes, Kind kind) {
  if (size_bytes == 0) return nullptr;
  Require(size_bytes <= PTRDIFF_MAX, cudaErrorMemoryAllocation);
  // With the spare byte, a pointer to the end is never also one to the next region's start.
  void* start =
      mmap(nullptr, size_bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(start != MAP_FAILED, cudaErrorMemoryAllocation);
  Register(start, size_bytes, kind);
  return start;
}

void HostMemory::Register(void* start, uint64_t size_bytes, Kind kind) {
  Require(start != nullptr && size_bytes > 0);
  const std::span bytes(static_cast<char*>(start), size_bytes);
  const auto next = regions_.lower_bound(bytes.data() + size_bytes);
  Require(next == regions_.begin() || !Overlap(std::prev(next)->second.bytes, start, size_bytes),
          cudaErrorHostMemoryAlreadyRegistered);
  regions_[bytes.data()] = {bytes, kind};
}

bool HostMemory::Release(void* start, Kind kind) {
  const auto found = regions_.find(static_cast<char*>(start));
  if (found == regions_.end() || found->second.kind != kind) return false;
  if (awaits_device()) Synchronize();
  if (IsAllocated(kind)) munmap(start, found->second.bytes.size() + 1);
  regions_.erase(found);
  return true;
}

HostMemory::Region* HostMemory::RegionOf(const void* pointer) {
  const auto next = regions_.upper_bound(static_cast<const char*>(pointer));
  if (next == regions_.begin()) return nullptr;
  Region& region = std::prev(next)->second;
  return pointer <= region.bytes.data() + region.bytes.size() ? &region : nullptr;
}

std::optional<HostMemory::Kind> HostMemory::KindOf(const void* pointer) {
  const Region* region = RegionOf(pointer);
  if (region == nullptr || !Overlap(region->bytes, pointer, 1)) return std::nullopt;
  return region->kind;
}

std::optional<Pointee> HostMemory::ForLaunch(const void* pointer) {
  Region* region = RegionOf(pointer);
  if (region == nullptr) return std::nullopt;
  const std::span<char> bytes = region->bytes;
  if (!region->copy) {
    region->copy = device_.NewArray(bytes.size());
    region->agreed.assign(bytes.size(), 0);
  }
  const auto fills_it = [&](std::span<char> read) {
    return Overlap(read, bytes.data(), bytes.size());
  };
  // What the host sends must not replace what a kernel has written since.
  if (std::ranges::any_of(reads_, fills_it) ||
      (std::ranges::count(written_, region) > 0 && !std::ranges::equal(bytes, region->agreed))) {
    Synchronize();
  }
  if (std::ranges::count(written_, region) == 0) SendChanges(*region);
  return Pointee{*region->copy, static_cast<const char*>(pointer) - bytes.data()};
}

void HostMemory::SendChanges(Region& region) {
  const size_t size = region.bytes.size();
  const auto has_changed = [&](size_t at) {
    return std::memcmp(&region.bytes[at], &region.agreed[at], std::min(kPieceBytes, size - at)) !=
           0;
  };
  for (size_t start = 0; start < size; start += kPieceBytes) {
    size_t end = start;
    while (end < size && has_changed(end)) end = std::min(size, end + kPieceBytes);
    if (end == start) continue;
    const std::span<char> agreed = std::span(region.agreed).subspan(start, end - start);
    std::memcpy(agreed.data(), &region.bytes[start], agreed.size());
    commands_.Queued(commands_.context().Write(
        commands_.ValueOf(region.copy->View(start, agreed.size())), client::Array::View(agreed)));
    start = end;
  }
}

// The host may have changed other words meanwhile, and those stay.
void HostMemory::TakeChanges(Region& region) {
  const size_t size = region.bytes.size();
  std::vector<char> found(size);
  const client::DeviceArray copy = commands_.ValueOf(region.copy->View(0, size));
  commands_.Check(commands_.Queued(commands_.context().ReadInto(copy, found)).Wait());
  for (size_t start = 0; start < size; start += kPieceBytes) {
    const size_t count = std::min(kPieceBytes, size - start);
    if (std::memcmp(&found[start], &region.agreed[start], count) == 0) continue;
    const bool host_changed = std::memcmp(&region.bytes[start], &region.agreed[start], count) != 0;
    const size_t step = host_changed ? sizeof(uint32_t) : count;
    for (size_t at = start; at < start + count; at += step) {
      const size_t width = std::min(step, start + count - at);
      if (std::memcmp(&found[at], &region.agreed[at], width) == 0) continue;
      if (std::memcmp(&region.bytes[at], &region.agreed[at], width) != 0) {
        Stop(
            "the host and a kernel changed the same word of managed or mapped memory, and a pool "
            "cannot combine the two; wait for the kernel before the host writes there");
      }
      std::memcpy(&region.bytes[at], &found[at], width);
    }
  }
  region.agreed = std::move(found);
}

void HostMemory::NoteWritten(const void* pointer) {
  Region* region = RegionOf(pointer);
  if (region != nullptr && std::ranges::count(written_, region) == 0) written_.push_back(region);
}

void HostMemory::ReadLater(const client::DeviceArray& from, std::span<char> to) {
  // The read must come after what a kernel writes to the same bytes.
  if (reads_.size() == kMaxQueuedReads || std::ranges::count(written_, RegionOf(to.data())) > 0) {
    Synchronize();
  }
  commands_.Queued(commands_.context().ReadInto(from, to));
  reads_.push_back(to);
}

void HostMemory::Synchronize() {
  const std::vector<Region*> written = std::exchange(written_, {});
  reads_.clear();
  commands_.Finish();
  for (Region* region : written) TakeChanges(*region);
}

void HostMemory::BeforeAccess(const void* start, uint64_t size_bytes) {
  const auto overlaps = [&](std::span<char> bytes) { return Overlap(bytes, start, size_bytes); };
  if (std::ranges::any_of(reads_, overlaps) ||
      std::ranges::any_of(written_, overlaps, &Region::bytes)) {
    Synchronize();
  }
}

void HostMemory::DropCopies() {
  for (auto& [start, region] : regions_) region = {region.bytes, region.kind};
}

}  // namespace encke::cudart
