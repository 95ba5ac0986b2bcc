// Takes each job through the states of job_state.h, from its request to its result. It hands ready
// jobs to the Matchmaker, and keeps the Matchmaker's device queues in step with the tuples.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "broker/jobs/job_outcomes.h"

namespace encke::broker {

class JobTracker {
 public:
  JobTracker(const tuplespace::Space& space, BufferManager& buffers, Matchmaker& matchmaker)
      : space_(space),
        catalog_(buffers.catalog),
        recovery_(buffers.recovery),
        matchmaker_(matchmaker),
        inputs_(space, table_, buffers) {}

  // For a `request` tuple, or an attempt's assignment, report, transfer or input-wait.
  void Observe(const tuplespace::Change& change);
  // Call this before the Matchmaker observes that the device has gone.
  void NoteDeviceGone(const std::string& device);
  void MarkDirty(const std::string& key);
  bool has_dirty() const { return !dirty_.empty(); }

  std::vector<v1::Transaction> ReconcileDirty(absl::Time now);
  // Fails the jobs that have waited past their --device-timeout.
  std::vector<v1::Transaction> FailOverdue(absl::Time now) const;
  v1::Transaction StartAttempt(BacklogPlanner::Placement placement);
  // May add a trial to the decision that has just placed a job that is tuned.
  using TrialPlanner = std::function<void(const v1::Request&, v1::Decision&)>;
  void SetTrialPlanner(TrialPlanner planner) { plan_trial_ = std::move(planner); }
  v1::Transaction Cancel(const std::string& key, const std::string& why, absl::Time now) const;

  Work WorkOf(const std::string& key) const;
  const JobTable& table() const { return table_; }
  const JobInputs& inputs() const { return inputs_; }
  const JobExplainer& explainer() const { return explainer_; }
  // How often a job has changed state in a way that the table lacks. Each is a bug, and is logged.
  uint64_t unexpected_transitions() const { return unexpected_transitions_; }

 private:
  using Update = std::optional<v1::Transaction>;

  // Moves one job to the state that its tuples imply. If those must change first, it returns the
  // change, which marks the job dirty again.
  Update Reconcile(const std::string& key, absl::Time now);
  // For a job whose request has gone.
  Update End(JobMap::iterator entry, absl::Time now);
  // `record` is null if there is no such job, so that the report is only discarded.
  Update TakeReport(const std::string& key, AttemptKind kind, JobRecord* record,
                    absl::Time now) const;
  // Ends an open attempt that can no longer succeed, or else keeps it in its device's queue.
  Update CheckAttempt(TrackedJob& job, AttemptKind kind, JobRecord& record, absl::Time now);
  // For a job with no open attempt: puts it in the backlog if it is ready.
  Update Enqueue(const std::string& key, TrackedJob& job, const JobRecord& record, absl::Time now);
  // Puts the attempt into its device's queue, or takes it out while its inputs are late.
  void Occupy(TrackedJob& job, AttemptKind kind, const JobRecord& record, uint64_t assignment_id,
              absl::Time now);
  void Vacate(const std::string& key, AttemptPlace& place, absl::Time now);
  // Takes the job out of the backlog and out of every device's queue.
  void Withdraw(const std::string& key, TrackedJob& job, absl::Time now);
  void SetState(const std::string& key, TrackedJob& job, JobState state);

  const tuplespace::Space& space_;
  BufferCatalog& catalog_;
  LineageRecovery& recovery_;
  Matchmaker& matchmaker_;
  JobTable table_{space_};
  JobInputs inputs_;
  JobExplainer explainer_{table_, inputs_, matchmaker_};
  JobOutcomes outcomes_{explainer_, matchmaker_, recovery_};
  // In the order in which they were marked.
  std::vector<std::string> dirty_;
  absl::flat_hash_set<std::string> is_dirty_;
  uint64_t unexpected_transitions_ = 0;
  TrialPlanner plan_trial_;
};

}  // namespace encke::broker
