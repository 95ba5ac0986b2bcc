#include "executor/cuda/copier.h"

#include <algorithm>

#include "base/status.h"
#include "base/units.h"

namespace encke::cuda {
namespace {

// Long enough to hide the cost of a call, and short enough to stay in the host's cache.
constexpr size_t kChunkBytes = 2 * kMiB;

constexpr char kOpening[] = "preparing to copy to the GPU";
constexpr char kUploading[] = "copying a buffer to the GPU";
constexpr char kDownloading[] = "reading the kernel's results";

}  // namespace

absl::Status Copier::Open() {
  void* pinned = nullptr;
  ENCKE_TRY(driver_.Check(driver_.pinned_allocate(&pinned, kChunks * kChunkBytes, 0), kOpening));
  pinned_.reset(pinned);
  CUstream_st* stream = nullptr;
  ENCKE_TRY(driver_.Check(driver_.stream_create(&stream, kStreamBlocking), kOpening));
  stream_.reset(stream);
  for (size_t i = 0; i < kChunks; ++i) {
    CUevent_st* event = nullptr;
    ENCKE_TRY(driver_.Check(driver_.event_create(&event, kEventUntimed), kOpening));
    chunks_[i] = {static_cast<char*>(pinned) + i * kChunkBytes, {event, driver_.event_destroy}};
  }
  return absl::OkStatus();
}

absl::Status Copier::Zero(Address address, size_t size_bytes) const {
  return driver_.Check(driver_.queue_set(address, 0, size_bytes, stream_.get()), kUploading);
}

absl::Status Copier::Upload(Address address, std::span<const char> bytes) {
  for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
    const std::span part = bytes.subspan(done, std::min(kChunkBytes, bytes.size() - done));
    const Chunk& chunk = NextChunk();
    ENCKE_TRY(driver_.Check(driver_.event_synchronize(chunk.used.get()), kUploading));
    std::ranges::copy(part, chunk.pinned);
    ENCKE_TRY(driver_.Check(
        driver_.queue_to_device(address + done, chunk.pinned, part.size(), stream_.get()),
        kUploading));
    ENCKE_TRY(driver_.Check(driver_.event_record(chunk.used.get(), stream_.get()), kUploading));
  }
  return absl::OkStatus();
}

absl::Status Copier::BeginDownloads(std::deque<Download> downloads) {
  pending_ = std::move(downloads);
  in_flight_.clear();
  return FillRing();
}

// Stream order keeps a download from overwriting a chunk that an upload has yet to read.
absl::Status Copier::FillRing() {
  while (!pending_.empty() && in_flight_.size() < kChunks) {
    Download& next = pending_.front();
    const std::span part = next.bytes.first(std::min(kChunkBytes, next.bytes.size()));
    Chunk& chunk = NextChunk();
    ENCKE_TRY(
        driver_.Check(driver_.queue_to_host(chunk.pinned, next.address, part.size(), stream_.get()),
                      kDownloading));
    ENCKE_TRY(driver_.Check(driver_.event_record(chunk.used.get(), stream_.get()), kDownloading));
    in_flight_.emplace_back(&chunk, part);
    next = {next.address + part.size(), next.bytes.subspan(part.size())};
    if (next.bytes.empty()) pending_.pop_front();
  }
  return absl::OkStatus();
}

absl::Status Copier::FinishDownloads() {
  while (!in_flight_.empty()) {
    const auto [chunk, part] = in_flight_.front();
    ENCKE_TRY(driver_.Check(driver_.event_synchronize(chunk->used.get()), kDownloading));
    std::copy_n(chunk->pinned, part.size(), part.data());
    in_flight_.pop_front();
    ENCKE_TRY(FillRing());
  }
  return absl::OkStatus();
}

}  // namespace encke::cuda
