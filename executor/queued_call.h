// Turns one call, a job's or a context's, into commands: uploads, launches and downloads.
#pragma once

#include <span>
#include <vector>

#include "executor/backend.h"
#include "executor/staging.h"

namespace encke::executor {

// Fills a view that is not empty with zeros.
absl::Status FillWithZeros(Queue& queue, const View& view);

class QueuedCall {
 public:
  // `host` has an element for each of the call's bindings.
  QueuedCall(Backend& backend, const v1::Call& call, std::span<HostBuffer> host);

  // Gives the binding at this position memory that is on the device already.
  void Bind(size_t position, View view) { buffers_[position].view = std::move(view); }
  // The caller must then finish the queue, even after an error.
  absl::Status Enqueue(const Schedule& schedule, Reporter& reporter, bool timed);

  uint64_t uploaded_bytes() const { return uploaded_bytes_; }

 private:
  absl::Status ZeroBefore(const v1::Call& step, const Slots& slots);
  absl::Status CopyIn(uint32_t slot, Launcher& launcher);

  Backend& backend_;
  std::span<HostBuffer> host_;
  std::vector<KernelBuffer> buffers_;
  uint64_t uploaded_bytes_ = 0;
};

}  // namespace encke::executor
