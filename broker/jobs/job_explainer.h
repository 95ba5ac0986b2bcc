// Answers questions about unfinished jobs, and changes nothing. The scheduler must be settled.
#pragma once

#include <string>
#include <vector>

#include "broker/jobs/job_inputs.h"
#include "broker/placement/matchmaker.h"

namespace encke::broker {

class JobExplainer {
 public:
  JobExplainer(const JobTable& table, const JobInputs& inputs, const Matchmaker& matchmaker)
      : table_(table), inputs_(inputs), matchmaker_(matchmaker) {}

  v1::Job Describe(const std::string& key) const;
  // Why no device can run the job. Empty if one can, or if the job is not in the backlog.
  std::string Blocked(const std::string& key) const;
  // The stored decisions, followed by ExplainWait if the job has no open attempt.
  std::vector<v1::Decision> Explain(const std::string& key, absl::Time now) const;
  // What would be decided now for a job that has no open attempt.
  v1::Decision ExplainWait(const JobRecord& record, absl::Time now) const;
  // What would be decided if the request were submitted now.
  v1::Decision DryRun(const v1::Request& request, absl::Time now) const;

 private:
  const JobTable& table_;
  const JobInputs& inputs_;
  const Matchmaker& matchmaker_;
};

}  // namespace encke::broker
