#include "broker/jobs/job_explainer.h"

#include <algorithm>

namespace encke::broker {

v1::Decision JobExplainer::ExplainWait(const JobRecord& record, absl::Time now) const {
  v1::Decision decision = matchmaker_.PlannerAt(now).Explain(
      table_.Find(record.tuple().key())->order,
      matchmaker_.ClassOf(record.request(), record.FailedAttempts()), Work::Of(record.request()));
  inputs_.Explain(record.request(), decision, now);
  if (record.awaits_client() || matchmaker_.backlog().IsPaused(record.Sender())) {
    decision.set_verdict(v1::Decision::NO_CLIENT);
    decision.clear_chosen();
    decision.set_reason(record.awaits_client()
                            ? kClientIsAway
                            : "its client has yet to send the large inputs of an earlier job");
  }
  record.AddAttemptHistory(decision);
  return decision;
}

v1::Job JobExplainer::Describe(const std::string& key) const {
  const TrackedJob& tracked = *table_.Find(key);
  v1::Job job = table_.RecordOf(key).DescribeUnfinished();
  const auto is_running = [&](const AttemptPlace& place) {
    return !place.device.empty() &&
           matchmaker_.pool().devices().at(place.device).queue.front().job == key;
  };
  if (!tracked.has_device()) {
    job.clear_device();
    job.clear_worker();
    job.clear_implementation();
    job.set_blocked(matchmaker_.backlog().WhyBlocked(tracked.order));
  } else if (std::ranges::any_of(tracked.places, is_running)) {
    job.set_state(v1::Job::RUNNING);
  }
  return job;
}

std::string JobExplainer::Blocked(const std::string& key) const {
  const TrackedJob* job = table_.Find(key);
  return job == nullptr ? "" : matchmaker_.backlog().WhyBlocked(job->order);
}

std::vector<v1::Decision> JobExplainer::Explain(const std::string& key, absl::Time now) const {
  const JobRecord record = table_.RecordOf(key);
  std::vector<v1::Decision> decisions = record.decisions();
  if (!record.any_open()) decisions.push_back(ExplainWait(record, now));
  return decisions;
}

v1::Decision JobExplainer::DryRun(const v1::Request& request, absl::Time now) const {
  v1::Decision decision = matchmaker_.PlannerAt(now).Explain(
      UINT64_MAX, matchmaker_.ClassOf(request), Work::Of(request));
  inputs_.Explain(request, decision, now);
  return decision;
}

}  // namespace encke::broker
