// Moves bytes between this process and the GPU through a ring of pinned chunks, so that the host
// copies one chunk while the GPU's engine moves another.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>

#include "executor/cuda/driver.h"

namespace encke::cuda {

// The copies use a blocking stream, which is implicitly ordered with the default stream, where the
// kernels run. So the host never has to wait for a kernel before it queues a copy.
class Copier {
 public:
  explicit Copier(const Driver& driver) : driver_(driver) {}

  absl::Status Open();

  // These may return before the GPU has finished, but `bytes` may be reused at once.
  absl::Status Zero(Address address, size_t size_bytes) const;
  absl::Status Upload(Address address, std::span<const char> bytes);

  struct Download {
    Address address;
    std::span<char> bytes;
  };
  // Queues the first chunks behind the kernels. Drops any earlier downloads that did not finish.
  absl::Status BeginDownloads(std::deque<Download> downloads);
  // Only this method writes to the downloads' `bytes`.
  absl::Status FinishDownloads();

 private:
  static constexpr size_t kChunks = 4;

  struct Chunk {
    char* pinned = nullptr;
    // Recorded after the GPU's last use of the chunk.
    EventHandle used{nullptr, nullptr};
  };

  Chunk& NextChunk() { return chunks_[turn_++ % kChunks]; }
  absl::Status FillRing();

  const Driver& driver_;
  std::unique_ptr<void, int (*)(void*)> pinned_{nullptr, driver_.pinned_free};
  std::unique_ptr<CUstream_st, int (*)(CUstream_st*)> stream_{nullptr, driver_.stream_destroy};
  std::array<Chunk, kChunks> chunks_;
  size_t turn_ = 0;
  std::deque<Download> pending_;
  // The chunks that the GPU is filling, in order, and where each belongs.
  std::deque<std::pair<Chunk*, std::span<char>>> in_flight_;
};

}  // namespace encke::cuda
