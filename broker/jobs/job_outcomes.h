// Decides what follows the end of an attempt: another attempt, or the job's result.
#pragma once

#include <optional>
#include <string>

#include "broker/jobs/job_explainer.h"

namespace encke::broker {

class JobOutcomes {
 public:
  JobOutcomes(const JobExplainer& explainer, const Matchmaker& matchmaker,
              const LineageRecovery& recovery)
      : explainer_(explainer), matchmaker_(matchmaker), recovery_(recovery) {}

  // Closes the attempt. Unless the job is worth another, the same transaction writes its result.
  v1::Transaction EndAttempt(JobRecord& record, AttemptKind kind, v1::Report report,
                             absl::Time now) const;
  // Closes every open attempt and writes a result with this failure. The jobs that wait for its
  // outputs are told `root_cause`, if there is one.
  v1::Transaction Fail(JobRecord record, v1::Failure::Kind cause, const std::string& why,
                       absl::Time now, const std::optional<v1::Failure>& root_cause = {}) const;

 private:
  bool WorthRetrying(const JobRecord& record, v1::Failure::Kind kind) const;

  const JobExplainer& explainer_;
  const Matchmaker& matchmaker_;
  const LineageRecovery& recovery_;
};

}  // namespace encke::broker
