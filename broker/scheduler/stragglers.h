// Limits the harm of a straggler, an attempt that runs far past its prediction. The jobs that are
// queued behind it are recalled, and its own job gets a speculative attempt on another device.
#pragma once

#include <optional>
#include <vector>

#include "broker/jobs/job_tracker.h"

namespace encke::broker {

class Stragglers {
 public:
  Stragglers(const JobTracker& tracker, Matchmaker& matchmaker, const BufferCatalog& catalog)
      : tracker_(tracker), matchmaker_(matchmaker), catalog_(catalog) {}

  std::vector<v1::Transaction> RecallQueued(absl::Time now) const;
  // Starts or ends one speculative attempt at a time, since each takes or frees an idle device.
  std::vector<v1::Transaction> Speculate(absl::Time now);
  absl::Time NextStep() const;

 private:
  std::optional<v1::Transaction> StartSpeculative(const JobRecord& record, const PoolDevice& slow,
                                                  absl::Time now) const;

  const JobTracker& tracker_;
  Matchmaker& matchmaker_;
  const BufferCatalog& catalog_;
};

}  // namespace encke::broker
