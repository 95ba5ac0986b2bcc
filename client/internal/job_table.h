// The client's unfinished jobs, and the threads that run their transfers.
#pragma once

#include "base/thread_pool.h"
#include "client/internal/contexts/host_bytes.h"
#include "client/internal/prepared_request.h"
#include "client/internal/store_access.h"

namespace encke::client {

class JobRunner;
struct Chain;
using PendingJobPtr = std::shared_ptr<PendingJob>;

// Blocking work, which runs on a transfer thread with no lock held. It returns a continuation,
// which runs under the table's mutex unless the transfer was interrupted or replaced.
using Transfer = std::function<std::function<void()>(transport::TransferClient&)>;

// The state that a Job shares with the JobRunner.
struct PendingJob {
  enum class Phase {
    kStaging,   // The inputs are being copied to the broker's store.
    kDeferred,  // An input comes from a job that the broker does not have yet.
    kHeld,      // The job is in a chain, and may become a step of a sequence.
    kDirect,    // The job is on its way under a reservation, and the broker does not know it.
    kSent,      // The broker has the request, or will get it on the next connection.
    kFetching,  // The job has ended, and its outputs are being fetched.
  };

  PendingJob(PreparedRequest prepared, std::shared_ptr<std::mutex> mutex, JobRunner* owner)
      : id(prepared.id()),
        has_caller_id(prepared.has_caller_id),
        table_mutex(std::move(mutex)),
        runner(owner),
        request(std::move(prepared)) {}

  // Also tells the job's buffers whether the broker has their producer.
  void SetPhase(Phase next);
  // Changes only the buffers that the broker has not confirmed. With no error, they were cancelled.
  void FailKeptBuffers(const absl::Status& error) const;
  // Gives `lent_outputs` new memory, since an executor may still be writing the old.
  absl::Status ReclaimOutputs();

  const std::string id;
  const bool has_caller_id;
  // Job::Kept has handed out one of the job's buffers, so the job outlives its Job.
  std::atomic<bool> has_dependents = false;

  const std::shared_ptr<std::mutex> table_mutex;
  // The table's mutex guards these. `runner` is null once there is an outcome.
  JobRunner* runner;
  PreparedRequest request;
  uint64_t tag = 0;
  uint64_t message_bytes = 0;
  uint64_t input_bytes = 0;
  Phase phase = Phase::kSent;
  // As in DirectJob. Unset for a job that could never go direct.
  std::optional<uint64_t> kind;
  // The shared arrays that a direct job writes in place.
  std::vector<HostBytesPtr> lent_outputs;
  std::shared_ptr<Chain> chain;
  // Called once `ending` is set, while the job still has its request.
  std::function<void(PendingJob&)> on_end;
  bool ever_sent = false;
  // The broker may have the job from an earlier submission than the latest.
  bool sent_before = false;
  bool with_source = false;
  bool cancelling = false;
  // The Job has been destroyed, so the caller's memory must not be used any more.
  bool abandoned = false;
  int store_retries = 0;
  // Set while the job has a transfer to or from the broker's store.
  std::function<void(const PendingJobPtr&)> restart_store_transfer;
  // The worker that last asked for the inputs.
  std::string input_node;
  // A job runs one transfer at a time. `running_transfer` is null while it runs none.
  Transfer next_transfer;
  transport::TransferClient* running_transfer = nullptr;
  uint64_t transfers_ended = 0;
  std::condition_variable transfer_ended;
  // Set while MarkFetched is in flight. It becomes the outcome, whatever else ends the job.
  std::optional<Result> fetched_result;
  // The outcome, which is not published until the running transfer has left the caller's memory.
  std::optional<absl::StatusOr<Result>> ending;

  // Separate from the table's mutex, so that a waiter does not wake only to block on that.
  std::mutex outcome_mutex;
  std::condition_variable outcome_set;
  std::optional<absl::StatusOr<Result>> outcome;
  std::function<void()> on_done;
};

// Callers hold mutex(). It is shared with each Job, since a Job may outlive its client.
class JobTable {
 public:
  JobTable(const Options& options, StoreAccess& store);

  const std::shared_ptr<std::mutex>& mutex() const { return mutex_; }
  // Notified when a job leaves the table, and when the broker answers a cancellation.
  std::condition_variable& changed() { return changed_; }
  // By tag, which is also the order in which they are resubmitted.
  const std::map<uint64_t, PendingJobPtr>& jobs() const { return jobs_; }

  // Applies backpressure: waits until the deadline while the table is full.
  absl::Status Add(const PendingJobPtr& job, std::unique_lock<std::mutex>& lock,
                   absl::Time deadline);
  // Adds a job of the library's own, which stands for others and so does not wait for room.
  PendingJobPtr AddOwn(PreparedRequest request);
  // Gives the job a new tag, so that the broker's events for the old one are ignored.
  void Retag(const PendingJobPtr& job);
  // Interrupts the job's running transfer, and replaces its queued one. `transfer` may be null.
  void SetTransfer(const PendingJobPtr& job, Transfer transfer);
  // Wraps `action` to run later under the mutex, unless the job has ended or changed phase or tag.
  std::function<void()> IfUnchanged(const PendingJobPtr& job, std::function<void()> action);
  void End(const PendingJobPtr& job, absl::StatusOr<Result> outcome);
  void EndAll(const absl::Status& status);
  // Call once every job has been ended. Releases the lock, and joins the transfer threads.
  void Close(std::unique_lock<std::mutex> lock);

 private:
  void QueueTransfer(const PendingJobPtr& job);
  void RunTransfer(const PendingJobPtr& job);
  void Publish(PendingJob& job);

  const size_t max_jobs_;
  const uint64_t max_submitted_bytes_;
  const uint64_t max_input_bytes_;
  StoreAccess& store_;
  const std::shared_ptr<std::mutex> mutex_ = std::make_shared<std::mutex>();
  std::condition_variable changed_;
  std::map<uint64_t, PendingJobPtr> jobs_;
  uint64_t last_tag_ = 0;
  uint64_t submitted_bytes_ = 0;
  uint64_t input_bytes_ = 0;
  std::optional<ThreadPool> transfer_threads_;
  bool closed_ = false;
};

}  // namespace encke::client
