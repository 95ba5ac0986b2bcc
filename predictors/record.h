// Records runs in a v1::Model, which keeps a bounded sample of them.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/model.pb.h"

namespace encke::predictors {

inline constexpr int kMaxSampledRuns = 64;
inline constexpr int kMaxScalars = 256;

// Adds a job whose launches together took `seconds`. `estimate` is its prediction, if it had one.
void Record(v1::Model& model, const v1::Workload& workload, double seconds,
            const v1::Estimate& estimate = {}, bool unfinished = false);

// Whether a run that was stopped after this long should be recorded. Otherwise a device that always
// loses to a speculative attempt would never be known to be slow.
inline bool ShouldRecordOverrun(double seconds, const v1::Estimate& estimate) {
  return seconds > 2 * estimate.seconds() + 0.01;
}

// The logarithm of the time that the run took or, if it was stopped, would probably have taken.
double LikelyLogSeconds(const v1::Model& model, const v1::Model::Run& run);

bool IsValidWorkload(const v1::Workload& workload);
// Refuses a model that Record could not have made.
absl::Status CheckModel(const v1::Model& model);

}  // namespace encke::predictors
