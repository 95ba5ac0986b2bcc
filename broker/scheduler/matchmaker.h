// Turns tuple changes and a clock into tuple transactions. It has no threads, sockets or
// randomness, and rebuilds all but the users' recent shares from a snapshot of the space.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "broker/buffers/buffer_collector.h"
#include "broker/buffers/evacuator.h"
#include "broker/buffers/lineage_recovery.h"
#include "broker/buffers/mover.h"
#include "broker/jobs/job_record.h"
#include "broker/placement/backlog.h"
#include "broker/placement/device_pool.h"
#include "broker/scheduler/prefetches.h"
#include "tuplespace/space.h"

namespace encke::broker {

class Matchmaker {
 public:
  // With a `store_secret`, assignments carry grants for the broker's store.
  explicit Matchmaker(const tuplespace::Space& space, std::string store_secret = {})
      : space_(space), catalog_(std::move(store_secret)) {}

  void Observe(const tuplespace::Change& change);
  // The caller applies these, lets the changes be observed, and steps again until there are none.
  // The matchmaker is then settled.
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const;
  // For a caller that makes the long fits elsewhere.
  predictors::ModelSet& models() { return pool_.models(); }

  // The rest are for a settled matchmaker. A key is that of a job with a request and no result.
  v1::Transaction Cancel(const std::string& key, const std::string& why, absl::Time now) const;
  size_t unfinished_jobs() const { return jobs_.size(); }
  const DevicePool& pool() const { return pool_; }
  const BufferCatalog& catalog() const { return catalog_; }
  v1::Job Describe(const std::string& key) const;
  // Why no device can run the job; empty if one can, or it is not waiting.
  std::string Blocked(const std::string& key) const;
  // The stored decisions, and the present one if the job waits.
  std::vector<v1::Decision> Explain(const std::string& key, absl::Time now) const;
  // What would be decided if the request were submitted now.
  v1::Decision DryRun(const v1::Request& request, absl::Time now) const;
  // An error if the launch is too large for every device that the request could use.
  absl::Status CheckLaunch(const v1::Request& request) const;

 private:
  static constexpr char kClientIsAway[] =
      "its client has not returned since the broker started again";

  // Where a request stands in the backlog and the devices' queues.
  struct Tracked {
    // The last one seen, which still tells whose result to write once its lease has removed it.
    // Null while it waits among many: it is then read from the space when it is needed.
    std::shared_ptr<const QueuedRequest> request;
    uint64_t order = 0;
    struct Place {
      // Set while it is in that device's queue.
      std::string device;
      // Its assignment came back, or its device went.
      bool lost = false;
      // As in its slot there, so that the jobs which take its products may queue behind it.
      bool brief = false;
      // Set, with no device, while the attempt waits for this client's late inputs.
      std::string late_sender;
    };
    // By seat. Empty until it first has an attempt.
    std::vector<Place> places;

    Place& in(AttemptKind kind) {
      places.resize(kAttemptKinds.size());
      return places[static_cast<size_t>(kind)];
    }
  };

  // An input that keeps a job from being placed.
  struct InputBlocker {
    std::string reason;
    // Set if the job can never run.
    std::optional<v1::Failure> cause;
  };
  // One that is final, if there is any. `look` is a method of the lineage.
  template <typename Look>
  static std::optional<InputBlocker> BlockerOf(const v1::Request& request, Look look);
  // Sets the decision's verdict if the request must wait for an input.
  void ExplainInputs(const v1::Request& request, v1::Decision& decision, absl::Time now) const;

  // An attached job that a new broker found stored. Its client may have had the result already.
  bool AwaitsItsClient(const JobRecord& record) const;
  std::shared_ptr<const QueuedRequest> RequestOf(const std::string& key) const;
  JobRecord RecordOf(const std::string& key) const { return {space_, RequestOf(key)}; }
  void ShedRequest(Tracked& job) const;
  void MarkDirty(const std::string& key);
  void ObserveErrand(const tuplespace::Change& change);
  void ObserveDevice(const tuplespace::Change& change);
  // Brings the queues into line with one job's tuples, or says how the tuples must change.
  std::optional<v1::Transaction> Reconcile(const std::string& key, absl::Time now);
  std::optional<v1::Transaction> TakeReport(const std::string& key, AttemptKind kind,
                                            JobRecord* record, absl::Time now) const;
  std::optional<v1::Transaction> Follow(Tracked& job, AttemptKind kind, JobRecord& record,
                                        absl::Time now);
  // Puts the open attempt into its device's queue, or takes it out while its inputs are late.
  void Occupy(Tracked& job, AttemptKind kind, const JobRecord& record, PoolDevice& device,
              uint64_t assignment_id, absl::Time now);
  std::optional<v1::Transaction> Enqueue(const std::string& key, Tracked& job,
                                         const JobRecord& record, absl::Time now);
  void Unqueue(const std::string& key, Tracked& job, absl::Time now);
  void Vacate(const std::string& key, Tracked::Place& place, absl::Time now);
  v1::Transaction Conclude(JobRecord& record, AttemptKind kind, v1::Report report,
                           absl::Time now) const;
  bool WorthRetrying(const JobRecord& record, v1::Failure::Kind kind) const;
  v1::Transaction Abandon(const std::string& key, v1::Failure failure, absl::Time now,
                          const std::optional<v1::Failure>& cause = std::nullopt) const;
  std::vector<v1::Transaction> ReconcileDirty(absl::Time now);
  std::vector<v1::Transaction> EnforceDeadlines(absl::Time now);
  std::vector<v1::Transaction> Place(absl::Time now);
  std::vector<v1::Transaction> Prefetch(absl::Time now);
  std::vector<v1::Transaction> Speculate(absl::Time now);
  std::optional<v1::Transaction> StartSpeculative(const JobRecord& record, const PoolDevice& slow,
                                                  absl::Time now) const;
  // As Work::after.
  std::string DeviceToFollow(const v1::Request& request) const;
  bool FollowsInVain(const v1::Request& request) const;
  // The job that it was queued behind has been taken away, so this attempt will not count either.
  bool FollowsNobody(const v1::Request& request, const std::string& device) const;
  void MarkFollowersDirty(const std::string& key);
  // Whether the inputs that an attempt took straight from earlier ones are those that count.
  enum class InputValidity { kSound, kVoid, kUndecided };
  InputValidity ValidityOfInputs(const v1::Report& report, const std::string& user) const;
  Work WorkOf(const std::string& key) const;
  std::shared_ptr<const KernelFacts> FactsOf(const std::string& hash) const;
  void NoteAssigned(const v1::Request& request, uint32_t variant, PoolDevice& device,
                    absl::Time now);
  SchedulingClass SchedulingClassOf(const v1::Request& request,
                                    std::vector<FailedAttempt> failed_attempts) const;
  v1::Decision ExplainWait(const std::string& key, const JobRecord& record, absl::Time now) const;

  const tuplespace::Space& space_;
  DevicePool pool_;
  BufferCatalog catalog_;
  LineageRecovery recovery_{space_, catalog_};
  BufferMover mover_{space_, catalog_, recovery_};
  Evacuator evacuator_{space_, catalog_};
  BufferCollector collector_{space_, catalog_};
  FairShare shares_;
  Backlog backlog_{pool_, catalog_, shares_,
                   [this](const std::string& key) { return WorkOf(key); }};
  Prefetches prefetches_;
  absl::flat_hash_map<std::string, std::shared_ptr<const KernelFacts>> kernels_;
  absl::node_hash_map<std::string, Tracked> jobs_;
  // Jobs whose tuples changed, in order.
  std::vector<std::string> dirty_;
  absl::flat_hash_set<std::string> is_dirty_;
  bool devices_changed_ = false;
  // The backlog or a device's queue has changed since the last look at what comes next.
  bool line_changed_ = false;
  absl::Time next_placement_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
