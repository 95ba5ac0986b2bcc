// The matchmaker's part that answers questions about jobs, and changes nothing.
#include "base/status.h"
#include "broker/scheduler/matchmaker.h"

namespace encke::broker {

v1::Decision Matchmaker::ExplainWait(const std::string& key, const JobRecord& record,
                                     absl::Time now) const {
  v1::Decision decision = backlog_.Explain(
      jobs_.at(key).order, SchedulingClassOf(record.request(), record.FailedAttempts()),
      Work::Of(record.request()), now);
  ExplainInputs(record.request(), decision, now);
  if (AwaitsItsClient(record) || backlog_.IsPaused(record.Sender())) {
    decision.set_verdict(v1::Decision::NO_CLIENT);
    decision.clear_chosen();
    decision.set_reason(AwaitsItsClient(record)
                            ? kClientIsAway
                            : "its client has yet to send the large inputs of an earlier job");
  }
  record.Continue(decision);
  return decision;
}

v1::Job Matchmaker::Describe(const std::string& key) const {
  const Tracked& tracked = jobs_.at(key);
  v1::Job job = RecordOf(key).Unfinished();
  const auto is_running = [&](const Tracked::Place& place) {
    return !place.device.empty() && pool_.devices().at(place.device).queue.front().job == key;
  };
  if (std::ranges::all_of(tracked.places, &std::string::empty, &Tracked::Place::device)) {
    job.clear_device();
    job.clear_worker();
    job.clear_implementation();
    job.set_blocked(backlog_.Blocked(tracked.order));
  } else if (std::ranges::any_of(tracked.places, is_running)) {
    job.set_state(v1::Job::RUNNING);
  }
  return job;
}

std::string Matchmaker::Blocked(const std::string& key) const {
  const auto job = jobs_.find(key);
  return job == jobs_.end() ? "" : backlog_.Blocked(job->second.order);
}

std::vector<v1::Decision> Matchmaker::Explain(const std::string& key, absl::Time now) const {
  const JobRecord record = RecordOf(key);
  std::vector<v1::Decision> decisions = record.decisions();
  if (!record.any_open()) decisions.push_back(ExplainWait(key, record, now));
  return decisions;
}

v1::Decision Matchmaker::DryRun(const v1::Request& request, absl::Time now) const {
  v1::Decision decision =
      backlog_.Explain(UINT64_MAX, SchedulingClassOf(request, {}), Work::Of(request), now);
  ExplainInputs(request, decision, now);
  return decision;
}

absl::Status Matchmaker::CheckLaunch(const v1::Request& request) const {
  const SchedulingClass job_class = SchedulingClassOf(request, {});
  const Eligibility eligibility = Eligibility::Of(job_class, pool_);
  if (!eligibility.LaunchIsImpossible()) return absl::OkStatus();
  return Invalid("no device can launch this (", eligibility.WhyNone(),
                 "); make it smaller, or give --device-timeout to wait for a device that can");
}

}  // namespace encke::broker
