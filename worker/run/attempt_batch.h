// Tiny jobs that go to their executor together, as one batch of commands, since a round trip for
// each would take longer than its kernel.
#pragma once

#include <vector>

#include "worker/executors/executor_process.h"

namespace encke::worker {

inline constexpr size_t kMaxAttemptsInBatch = 32;
// A batch that takes this long is given up. No job with a shorter limit of its own is in one.
inline constexpr absl::Duration kBatchTimeout = absl::Seconds(1);

// Whether the job is one launch that is known to be tiny, with all its arrays in its message.
bool IsBatchable(const v1::JobAssignment& job);
// Whether two batchable jobs use one executor and one program, and copy as many bytes.
bool CanShareBatch(const v1::JobAssignment& first, const v1::JobAssignment& second);

// Borrows the calls of the jobs' messages, until it is destroyed.
class AttemptBatch {
 public:
  explicit AttemptBatch(std::vector<internal::Execute*> messages);
  AttemptBatch(const AttemptBatch&) = delete;
  ~AttemptBatch();

  internal::Execute& message() { return batch_; }
  // What each job would have got alone. Empty unless all have succeeded, and printed nothing.
  std::vector<Execution> Split(Execution execution) const;

 private:
  const std::vector<internal::Execute*> messages_;
  internal::Execute batch_;
};

}  // namespace encke::worker
