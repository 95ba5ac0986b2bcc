// A reservation for short jobs on one device, and the jobs that are on their way under it.
#pragma once

#include <deque>
#include <set>

#include "client/internal/contexts/reservation_client.h"
#include "client/internal/direct/direct_job.h"
#include "client/internal/direct/job_kinds.h"
#include "client/internal/job_table.h"

namespace encke::client {

// For one thread at a time. It has a single epoch: after any trouble, its jobs go to the broker.
class JobReservation {
 public:
  struct Sent {
    PendingJobPtr pending;
    DirectJob job;
    // As in JobKind::Placement.
    std::shared_ptr<const v1::Job> common;
    double predicted_seconds;
    absl::Time submitted;
  };

  JobReservation(const Route& route, BrokerConnection& broker, CommandLink::Parts parts);
  ~JobReservation();

  const std::string& id() const { return reservations_.request().id(); }
  // Whether the job may be added, and how long the jobs before it are predicted to take.
  bool Takes(const DirectJob& job) const;
  double queued_seconds() const { return queued_seconds_; }
  absl::Status Add(Sent sent);

  enum class Outcome { kOpen, kEnded, kFailed };
  // Calls `on_result` for each job that has run. Unless the outcome is kOpen, the caller takes the
  // unfinished jobs, and destroys this.
  Outcome Advance(absl::FunctionRef<void(Sent&, CommandResult)> on_result);
  std::deque<Sent>& unfinished() { return sent_; }
  absl::Time due() const { return due_; }
  void Watch(transport::Poller& poller);
  // The broker is told now, and closed() shows when it has answered.
  void Close();
  bool closed();

 private:
  // Returns whether the connection is up, or may still come up.
  bool Connect();
  void SetDeadline();

  const CommandLink::Parts parts_;
  ReservationClient reservations_;
  std::optional<CommandLink> link_;
  // Its executor has started.
  bool ready_ = false;
  std::deque<Sent> sent_;
  double queued_seconds_ = 0;
  // The kinds that have run here, whose kernels need no loading.
  std::set<uint64_t> warm_;
  absl::Time due_;
};

}  // namespace encke::client
