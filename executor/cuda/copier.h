// Moves bytes between this process and the GPU through a ring of pinned chunks, so that the host
// copies one chunk while the GPU's engine moves another.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>

#include "executor/cuda/driver.h"

namespace encke::cuda {

// Its stream is a blocking one: it and the default stream, which has the kernels, each wait for
// what the other was given earlier. So nothing here need wait on the host for a kernel.
class Copier {
 public:
  explicit Copier(const Driver& driver) : driver_(driver) {}

  absl::Status Open();

  // These may return before the GPU has done them, but `bytes` is then free.
  absl::Status Zero(Address address, size_t size_bytes) const;
  absl::Status Upload(Address address, std::span<const char> bytes);

  struct Download {
    Address address;
    std::span<char> bytes;
  };
  // Starts the first chunks, behind the kernels. It drops any downloads that were not finished.
  absl::Status BeginDownloads(std::deque<Download> downloads);
  // Only this writes to their `bytes`.
  absl::Status FinishDownloads();

 private:
  static constexpr size_t kChunks = 4;

  struct Chunk {
    char* pinned = nullptr;
    // Follows the GPU's last use of it.
    EventHandle used{nullptr, nullptr};
  };

  Chunk& NextChunk() { return chunks_[turn_++ % kChunks]; }
  absl::Status FillRing();

  const Driver& driver_;
  std::unique_ptr<void, int (*)(void*)> pinned_{nullptr, driver_.pinned_free};
  std::unique_ptr<CUstream_st, int (*)(CUstream_st*)> stream_{nullptr, driver_.stream_destroy};
  std::array<Chunk, kChunks> chunks_;
  size_t turn_ = 0;
  std::deque<Download> unbegun_;
  // The chunks that the GPU is filling, in order, and where each belongs.
  std::deque<std::pair<Chunk*, std::span<char>>> begun_;
};

}  // namespace encke::cuda
