#include "executor/cuda/device_memory.h"

#include <algorithm>

#include "base/status.h"
#include "base/units.h"
#include "executor/geometry.h"

namespace encke::cuda {
namespace {

using executor::HostBuffer;

constexpr uint64_t kMaxKeptBytes = 512 * kMiB;
constexpr size_t kMaxSpareBlocks = 64;

// Kernels may count on the 256 bytes to which cudaMalloc aligns.
uint64_t ArenaBytes(const HostBuffer& buffer) {
  return buffer.retain || buffer.block ? 0 : executor::RoundUp(buffer.bytes.size(), 256);
}

}  // namespace

absl::StatusOr<std::vector<Address>> DeviceMemory::CopyIn(std::span<HostBuffer> buffers) {
  uint64_t total_bytes = 0;
  for (const HostBuffer& buffer : buffers) total_bytes += ArenaBytes(buffer);
  ENCKE_TRY(Reserve(total_bytes));
  std::vector<Address> addresses;
  addresses.reserve(buffers.size());
  Address next = arena_;
  for (HostBuffer& buffer : buffers) {
    const std::span<char> bytes = buffer.bytes;
    Address& address = addresses.emplace_back();
    if (bytes.empty()) continue;
    const bool resident = buffer.block != nullptr;
    if (buffer.retain && !resident) {
      ENCKE_ASSIGN(buffer.block, TakeBlock(bytes.size()));
    }
    address = buffer.block ? static_cast<const Block*>(buffer.block.get())->start
                           : std::exchange(next, next + ArenaBytes(buffer));
    if (resident) continue;
    ENCKE_TRY(buffer.zeros ? copier_.Zero(address, bytes.size()) : copier_.Upload(address, bytes));
  }
  return addresses;
}

absl::Status DeviceMemory::BeginCopyOut(std::span<const HostBuffer> buffers,
                                        std::span<const Address> addresses) {
  std::deque<Copier::Download> downloads;
  for (size_t position = 0; position < buffers.size(); ++position) {
    const HostBuffer& buffer = buffers[position];
    if (buffer.copy_back && !buffer.bytes.empty()) {
      downloads.push_back({addresses[position], buffer.bytes});
    }
  }
  return copier_.BeginDownloads(std::move(downloads));
}

absl::Status DeviceMemory::FinishCopyOut(std::span<HostBuffer> buffers) {
  for (HostBuffer& buffer : buffers) buffer.overwritten |= buffer.copy_back;
  return copier_.FinishDownloads();
}

void DeviceMemory::Recycle() {
  if (arena_bytes_ > kMaxKeptBytes) Release();
}

void DeviceMemory::Release() {
  if (arena_bytes_ > 0) driver_.memory_free(arena_);
  arena_bytes_ = 0;
  TrimSpare(0);
}

void DeviceMemory::TrimSpare(size_t most_blocks) {
  uint64_t spare_bytes = 0;
  for (const Block& block : spare_) spare_bytes += block.size_bytes;
  for (; spare_.size() > most_blocks || spare_bytes > kMaxKeptBytes; spare_.pop_front()) {
    driver_.memory_free(spare_.front().start);
    spare_bytes -= spare_.front().size_bytes;
  }
}

absl::StatusOr<Address> DeviceMemory::Allocate(uint64_t size_bytes) {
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

absl::StatusOr<executor::DeviceBlock> DeviceMemory::TakeBlock(uint64_t size_bytes) {
  Block block{.size_bytes = size_bytes};
  if (const auto spare = std::ranges::find(spare_, size_bytes, &Block::size_bytes);
      spare != spare_.end()) {
    block = *spare;
    spare_.erase(spare);
  } else {
    ENCKE_ASSIGN(block.start, Allocate(size_bytes));
  }
  return std::shared_ptr<Block>(new Block(block), [this](const Block* done) {
    spare_.push_back(*std::unique_ptr<const Block>(done));
    TrimSpare(kMaxSpareBlocks);
  });
}

absl::Status DeviceMemory::Reserve(uint64_t size_bytes) {
  if (size_bytes <= arena_bytes_) return absl::OkStatus();
  Release();
  ENCKE_ASSIGN(arena_, Allocate(size_bytes));
  arena_bytes_ = size_bytes;
  return absl::OkStatus();
}

}  // namespace encke::cuda
