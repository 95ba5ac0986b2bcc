// Runs long chains of short jobs as sequences, so that their buffers stay on the device and the
// broker decides once for many jobs. A chain's first few jobs go to the broker, and the client
// holds the rest back until it knows how long they take. Only a sequence's success counts: after
// anything else its jobs go to the broker one by one, so retries and errors are the usual ones.
#pragma once

#include <deque>
#include <set>

#include "base/backoff.h"
#include "client/internal/chains/fused_sequence.h"
#include "client/internal/direct/job_recorder.h"
#include "proto/launch_times.h"

namespace encke::client {

// Unfinished jobs of which each takes a buffer of the one before, so that none could run beside
// another. Among the held jobs there may also be some that keep nothing.
struct Chain {
  // A sequence that the broker has, and the jobs whose work it does.
  struct Fusion {
    PendingJobPtr job;
    std::vector<ChainLink> links;
    std::vector<FusedSequence::Product> products;
    std::optional<absl::StatusOr<Result>> outcome;
  };

  bool holds_jobs() const { return fusion.has_value() || !held.empty(); }

  // Oldest first.
  std::deque<ChainLink> sent;
  std::optional<Fusion> fusion;
  std::deque<ChainLink> held;

  ReaderCounts readers;
  // The newest job that keeps buffers. Null once it has ended.
  const PendingJob* last_job = nullptr;
  absl::Time last_progress;
  // The held jobs are to go to the broker as they are.
  bool gives_up = false;
  bool advance_scheduled = false;
  bool is_watched = false;
};

// Callers hold the table's mutex.
class ChainFuser {
 public:
  using Lock = std::unique_lock<std::mutex>;
  struct BrokerPath {
    std::function<void(const PendingJobPtr&)> send;
    std::function<void(const PendingJobPtr&)> cancel;
  };

  ChainFuser(BrokerConnection& broker, JobTable& table, BrokerPath path)
      : broker_(broker), table_(table), path_(std::move(path)) {}

  // Returns whether it holds the job back. If not, the caller sends it.
  bool TryHold(const PendingJobPtr& job);
  // Sends the broker all the jobs of a held job's chain.
  void Release(const PendingJob& job) { Release(ChainPtr(job.chain)); }
  // Waits until the broker has been sent every job so far, or its record.
  void Settle(Lock& lock);
  // Call once every job has been ended. Waits briefly for the last records.
  void Close(Lock& lock);

 private:
  using ChainPtr = std::shared_ptr<Chain>;

  void Join(const ChainPtr& chain, const PendingJobPtr& job);
  void SetLastJob(const ChainPtr& chain, const PendingJob* job);
  void Hold(const ChainPtr& chain, ChainLink link);
  static ChainLink TakeHeld(Chain& chain);
  void WatchForStall(const ChainPtr& chain);
  void OnEnd(const ChainPtr& chain, PendingJob& job);
  void Learn(Chain& chain, ChainLink& link, const absl::StatusOr<Result>& outcome);
  void Advance(const ChainPtr& chain);
  bool TryFuse(const ChainPtr& chain);
  // Ends the fused jobs. Returns false if they have yet to run.
  bool Conclude(Chain::Fusion& fusion);
  void Record(const Chain::Fusion& fusion, const v1::Job& answer);
  void SendAlone(const PendingJobPtr& job);
  void Release(const ChainPtr& chain);

  BrokerConnection& broker_;
  JobTable& table_;
  const BrokerPath path_;
  JobRecorder recorder_{broker_, *table_.mutex(), table_.changed()};
  // By ChainLink::kind. Infinite for a kind that prints, as a sequence's text cannot be told apart.
  schema::LaunchTimes seconds_;
  // The chain that a job joins if it takes this buffer.
  absl::flat_hash_map<const BufferState*, ChainPtr> by_last_product_;
  std::set<ChainPtr> holding_;
  // After a sequence has failed, no job is held back for a while.
  absl::Time not_before_ = absl::InfinitePast();
  Backoff backoff_{absl::Seconds(1), absl::Minutes(1)};
};

}  // namespace encke::client
