// Moves bytes between this process and the GPU through rings of pinned chunks, so that the host
// copies one chunk while the GPU's engine moves another.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <span>

#include "executor/cuda/driver.h"

namespace encke::cuda {

// The copies have a stream of their own, which is not ordered with the kernels' unless it is told.
class Copier {
 public:
  explicit Copier(const Driver& driver) : driver_(driver) {}

  absl::Status Open();
  CUstream_st* stream() const { return stream_.get(); }

  // These may return before the GPU has finished, but `bytes` and `pattern` may be reused at once.
  absl::Status Upload(Address address, std::span<const char> bytes);
  absl::Status Copy(Address from, Address to, size_t size_bytes) const;
  absl::Status Fill(Address address, size_t size_bytes, std::span<const char> pattern);

  // Queues only the first chunks, so the source must not change until FinishDownloads.
  absl::Status BeginDownload(Address address, std::span<char> bytes);
  // Only this method writes to the downloads' `bytes`. After an error, the rest are dropped.
  absl::Status FinishDownloads();

 private:
  static constexpr size_t kChunks = 4;

  struct Chunk {
    char* pinned = nullptr;
    // Recorded after the GPU's last use of the chunk.
    EventHandle used{nullptr, nullptr};
  };
  struct Ring {
    Chunk& Next() { return chunks[turn++ % kChunks]; }

    std::array<Chunk, kChunks> chunks;
    size_t turn = 0;
  };
  struct Download {
    Address address;
    std::span<char> bytes;
  };

  absl::Status QueueDownloads();
  absl::Status DrainDownloads();

  const Driver& driver_;
  std::unique_ptr<void, int (*)(void*)> pinned_{nullptr, driver_.pinned_free};
  std::unique_ptr<CUstream_st, int (*)(CUstream_st*)> stream_{nullptr, driver_.stream_destroy};
  Ring uploads_;
  Ring downloads_;
  std::deque<Download> pending_;
  // The chunks that the GPU is filling, in order, and where each belongs.
  std::deque<std::pair<Chunk*, std::span<char>>> in_flight_;
};

}  // namespace encke::cuda
