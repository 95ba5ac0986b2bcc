// Sends short attached jobs straight to the devices on which the broker has placed their like. Only
// a success counts: after anything else the job goes to the broker, which runs it as if for the
// first time. So retries, fallbacks and errors are all the broker's.
#pragma once

#include <map>

#include "base/backoff.h"
#include "client/internal/contexts/event_pump.h"
#include "client/internal/direct/job_recorder.h"
#include "client/internal/direct/job_reservation.h"

namespace encke::client {

// Callers hold the table's mutex.
class DirectJobs final : private EventPump::Source {
 public:
  using Lock = std::unique_lock<std::mutex>;

  DirectJobs(BrokerConnection& broker, StoreAccess& store, JobTable& table,
             std::function<void(const PendingJobPtr&)> send_to_broker)
      : broker_(broker), store_(store), table_(table), send_to_broker_(std::move(send_to_broker)) {}

  // Waits briefly while the broker is behind with the records.
  void AwaitRoom(Lock& lock);
  // Returns whether it has taken the job. If not, the broker's answer should be passed to Learn.
  bool TrySubmit(const PendingJobPtr& pending, DirectJob job);
  void Learn(const PendingJob& pending, const v1::Job& answer);
  // Does the job's I/O on the calling thread, until it is no longer direct or the deadline passes.
  void Await(Lock& lock, const PendingJob& pending, absl::Time deadline);

  // Waits until the broker knows of all the jobs so far, so that it can answer for them.
  void Settle(Lock& lock);
  // Call once the table has no direct job any more.
  void Close(Lock& lock);

 private:
  // A route on which the broker has been placing short jobs.
  struct Prospect {
    int jobs = 0;
    absl::Time last_job = absl::InfinitePast();
    absl::Time not_before = absl::InfinitePast();
    Backoff backoff{absl::Seconds(1), absl::Minutes(1)};
  };

  absl::Time Advance() override;
  void Watch(transport::Poller& poller) override;
  // The placement whose reservation would finish the job first. Null if the broker should decide.
  JobKind::Placement* Choose(JobKind& kind, const DirectJob& job);
  void Reserve(const Route& route);
  void OnResult(JobReservation::Sent& sent, CommandResult result);
  void FallBack(const PendingJobPtr& pending);

  BrokerConnection& broker_;
  StoreAccess& store_;
  JobTable& table_;
  const std::function<void(const PendingJobPtr&)> send_to_broker_;
  const std::shared_ptr<HostMemory> memory_ = std::make_shared<HostMemory>();
  JobKinds kinds_;
  JobRecorder recorder_{broker_, *table_.mutex(), table_.changed()};
  std::map<Route, Prospect> prospects_;
  std::map<Route, JobReservation> reservations_;
  // While this is not 0, no further job goes direct.
  int settling_ = 0;
  bool closing_ = false;
  // Started with the first reservation.
  std::optional<EventPump> pump_;
};

}  // namespace encke::client
