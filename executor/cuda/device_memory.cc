#include "executor/cuda/device_memory.h"

#include <algorithm>
#include <bit>

#include "base/status.h"
#include "base/units.h"
#include "executor/geometry.h"

namespace encke::cuda {
namespace {

// No more is kept, for the sake of other executors on this GPU.
constexpr uint64_t kMaxSpareBytes = 512 * kMiB;
constexpr size_t kMaxSpareBlocks = 256;

// Small sizes are rounded up by at most an eighth, so that similar ones can share a spare block.
uint64_t SizeClassOf(uint64_t size_bytes) {
  if (size_bytes > 16 * kMiB) return size_bytes;
  return executor::RoundUp(size_bytes, std::max<uint64_t>(256, std::bit_floor(size_bytes) / 8));
}

}  // namespace

absl::StatusOr<executor::MemoryPtr> DeviceMemory::Allocate(uint64_t size_bytes) {
  size_bytes = SizeClassOf(size_bytes);
  auto block = std::make_unique<Block>();
  if (const auto spare = std::ranges::find(spare_, size_bytes, &Spare::size_bytes);
      spare != spare_.end()) {
    block->start = spare->start;
    spare_bytes_ -= size_bytes;
    spare_.erase(spare);
  } else {
    ENCKE_ASSIGN(block->start, AllocateAfresh(size_bytes));
  }
  return std::shared_ptr<Block>(block.release(), [this, size_bytes](const Block* freed) {
    spare_.push_back({std::unique_ptr<const Block>(freed)->start, size_bytes});
    spare_bytes_ += size_bytes;
    TrimSpare(kMaxSpareBlocks);
  });
}

void DeviceMemory::TrimSpare(size_t most_blocks) {
  for (; spare_.size() > most_blocks || spare_bytes_ > kMaxSpareBytes; spare_.pop_front()) {
    driver_.memory_free(spare_.front().start);
    spare_bytes_ -= spare_.front().size_bytes;
  }
}

absl::StatusOr<Address> DeviceMemory::AllocateAfresh(uint64_t size_bytes) {
  Address start = 0;
  int code = driver_.memory_allocate(&start, size_bytes);
  if (code == kOutOfMemory && !spare_.empty()) {
    TrimSpare(0);
    code = driver_.memory_allocate(&start, size_bytes);
  }
  ENCKE_TRY(
      driver_.Check(code, absl::StrCat("allocating ", FormatBytes(size_bytes), " on the GPU")));
  return start;
}

}  // namespace encke::cuda
