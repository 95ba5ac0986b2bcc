// Copies a buffer to the device piece by piece, while the worker is still receiving it.
#pragma once

#include <optional>
#include <span>

#include "executor/guarded_pages.h"
#include "executor/resident_buffers.h"

namespace encke::executor {

// A failure is not reported: the buffer is then not resident, and its job copies it as usual.
class Preloader {
 public:
  Preloader(Backend& backend, ResidentBuffers& residents)
      : backend_(backend), residents_(residents) {}

  internal::Preload::Answer Begin(const internal::Preload::Begin& begin, std::span<const Fd> files);
  // For the steps after the first.
  void Continue(const internal::Preload& step);
  uint64_t pending_bytes() const { return pending_ ? pending_->whole.size_bytes : 0; }

 private:
  struct Pending {
    std::string name;
    GuardedPages host;
    // Held until the end even if a copy fails, since a NIC may still be writing to it.
    View whole;
    Fd dma_buf;
    absl::Status copied;
  };

  Backend& backend_;
  ResidentBuffers& residents_;
  std::optional<Pending> pending_;
};

}  // namespace encke::executor
