#include "executor/cuda/copier.h"

#include <algorithm>

#include "base/bytes.h"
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
  ENCKE_TRY(
      driver_.Check(driver_.pinned_allocate(&pinned, 2 * kChunks * kChunkBytes, 0), kOpening));
  pinned_.reset(pinned);
  CUstream_st* stream = nullptr;
  ENCKE_TRY(driver_.Check(driver_.stream_create(&stream, kStreamNonBlocking), kOpening));
  stream_.reset(stream);
  auto* next = static_cast<char*>(pinned);
  for (Ring* ring : {&uploads_, &downloads_}) {
    for (Chunk& chunk : ring->chunks) {
      CUevent_st* event = nullptr;
      ENCKE_TRY(driver_.Check(driver_.event_create(&event, kEventUntimed), kOpening));
      chunk = {std::exchange(next, next + kChunkBytes), {event, driver_.event_destroy}};
    }
  }
  return absl::OkStatus();
}

absl::Status Copier::Copy(Address from, Address to, size_t size_bytes) const {
  return driver_.Check(driver_.queue_copy(to, from, size_bytes, stream()),
                       "copying a buffer on the GPU");
}

absl::Status Copier::Fill(Address address, size_t size_bytes, std::span<const char> pattern) {
  if (std::cmp_equal(std::ranges::count(pattern, pattern[0]), pattern.size())) {
    return driver_.Check(driver_.queue_set(address, pattern[0], size_bytes, stream()), kUploading);
  }
  ENCKE_TRY(Upload(address, pattern));
  for (size_t filled = pattern.size(); filled < size_bytes; filled *= 2) {
    ENCKE_TRY(Copy(address, address + filled, std::min(filled, size_bytes - filled)));
  }
  return absl::OkStatus();
}

absl::Status Copier::Upload(Address address, std::span<const char> bytes) {
  for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
    const std::span part = bytes.subspan(done, std::min(kChunkBytes, bytes.size() - done));
    const Chunk& chunk = uploads_.Next();
    ENCKE_TRY(driver_.Check(driver_.event_synchronize(chunk.used.get()), kUploading));
    CopyBytesTo(part, chunk.pinned);
    ENCKE_TRY(driver_.Check(
        driver_.queue_to_device(address + done, chunk.pinned, part.size(), stream_.get()),
        kUploading));
    ENCKE_TRY(driver_.Check(driver_.event_record(chunk.used.get(), stream_.get()), kUploading));
  }
  return absl::OkStatus();
}

absl::Status Copier::BeginDownload(Address address, std::span<char> bytes) {
  pending_.push_back({address, bytes});
  return QueueDownloads();
}

absl::Status Copier::QueueDownloads() {
  while (!pending_.empty() && in_flight_.size() < kChunks) {
    Download& next = pending_.front();
    const std::span part = next.bytes.first(std::min(kChunkBytes, next.bytes.size()));
    Chunk& chunk = downloads_.Next();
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
  absl::Status status = DrainDownloads();
  pending_.clear();
  in_flight_.clear();
  return status;
}

absl::Status Copier::DrainDownloads() {
  while (!in_flight_.empty()) {
    const auto [chunk, part] = in_flight_.front();
    ENCKE_TRY(driver_.Check(driver_.event_synchronize(chunk->used.get()), kDownloading));
    std::copy_n(chunk->pinned, part.size(), part.data());
    in_flight_.pop_front();
    ENCKE_TRY(QueueDownloads());
  }
  return absl::OkStatus();
}

}  // namespace encke::cuda
