#include "client/internal/direct/direct_jobs.h"

#include <algorithm>

#include "client/internal/waiting.h"

namespace encke::client {
namespace {

// A reservation costs the worker a process, so it takes a stream of jobs to ask for one.
constexpr int kJobsForReservation = 16;
constexpr absl::Duration kLongestGapInStream = absl::Seconds(1);
constexpr size_t kMaxReservations = 8;
constexpr size_t kMaxProspects = 1024;
// About what the broker's path adds to a job. Spreading shorter ones over the pool gains nothing.
constexpr double kBrokerSeconds = 250e-6;
// Longer ones go to the broker once a device has this much queued, so that they spread.
constexpr double kMaxQueuedJobSeconds = 10e-3;
constexpr absl::Duration kRecorderWait = absl::Milliseconds(100);
constexpr absl::Duration kSettleTimeout = absl::Seconds(5);
constexpr absl::Duration kLastRecordsTimeout = absl::Seconds(1);

}  // namespace

void DirectJobs::AwaitRoom(Lock& lock) {
  if (reservations_.empty()) return;
  AwaitUntil(table_.changed(), lock, After(kRecorderWait),
             [this] { return !recorder_.is_behind(); });
}

JobKind::Placement* DirectJobs::Choose(JobKind& kind, const DirectJob& job) {
  if (kind.placements.empty()) return nullptr;
  const double fastest =
      std::ranges::min_element(kind.placements, {}, &JobKind::Placement::seconds)->seconds;
  JobKind::Placement* best = nullptr;
  double best_finish = 0;
  for (JobKind::Placement& placement : kind.placements) {
    const auto held = reservations_.find(placement.route);
    if (held == reservations_.end() || !held->second.Takes(job)) continue;
    const double queued = held->second.queued_seconds();
    if (placement.seconds > kBrokerSeconds &&
        (queued > kMaxQueuedJobSeconds || placement.seconds > 2 * fastest + kBrokerSeconds)) {
      continue;
    }
    if (best != nullptr && best_finish <= queued + placement.seconds) continue;
    best = &placement;
    best_finish = queued + placement.seconds;
  }
  return best;
}

bool DirectJobs::TrySubmit(const PendingJobPtr& pending, DirectJob job) {
  pending->kind = job.kind();
  JobKind* const kind = kinds_.Find(job.kind());
  if (kind == nullptr || kind->prints || settling_ > 0 || closing_ || recorder_.is_behind() ||
      recorder_.was_refused()) {
    return false;
  }
  const absl::Time now = Now();
  JobKind::Placement* const placement = Choose(*kind, job);
  if (placement == nullptr || kind->IsDueForBroker(now)) return false;
  JobReservation& reservation = reservations_.at(placement->route);
  if (!placement->common || placement->common->reservation() != reservation.id()) {
    placement->job.set_reservation(reservation.id());
    placement->common = std::make_shared<const v1::Job>(placement->job);
  }
  if (!reservation.Add({pending, std::move(job), placement->common, placement->seconds, now})
           .ok()) {
    pending->lent_outputs.clear();
    return false;
  }
  pending->phase = PendingJob::Phase::kDirect;
  pump_->AdvanceSoon();
  return true;
}

void DirectJobs::Learn(const PendingJob& pending, const v1::Job& answer) {
  if (!pending.kind || closing_) return;
  const absl::Time now = Now();
  const Route* route =
      kinds_.Learn(*pending.kind, answer, pending.request.kernels[0].source().api(), now);
  if (route == nullptr || reservations_.contains(*route)) return;
  if (prospects_.size() == kMaxProspects) prospects_.clear();
  Prospect& prospect = prospects_[*route];
  if (now - std::exchange(prospect.last_job, now) > kLongestGapInStream) prospect.jobs = 0;
  if (++prospect.jobs < kJobsForReservation || now < prospect.not_before ||
      reservations_.size() == kMaxReservations) {
    return;
  }
  prospect.jobs = 0;
  Reserve(*route);
}

void DirectJobs::Reserve(const Route& route) {
  if (!pump_) {
    absl::StatusOr<transport::EventFd> wake = transport::EventFd::Create();
    // Jobs simply go on through the broker.
    if (!wake.ok()) return;
    pump_.emplace(*table_.mutex(), static_cast<EventPump::Source&>(*this), *std::move(wake));
  }
  reservations_.try_emplace(route, route, broker_,
                            CommandLink::Parts{store_, *memory_, pump_->waker()});
  pump_->AdvanceSoon();
}

absl::Time DirectJobs::Advance() {
  absl::Time due = absl::InfiniteFuture();
  for (auto held = reservations_.begin(); held != reservations_.end();) {
    auto& [route, reservation] = *held;
    using enum JobReservation::Outcome;
    JobReservation::Outcome outcome = kOpen;
    if (closing_) {
      reservation.Close();
      if (reservation.closed()) outcome = kEnded;
    } else {
      outcome = reservation.Advance(std::bind_front(&DirectJobs::OnResult, this));
    }
    if (outcome == kOpen) {
      if (!closing_) due = std::min(due, reservation.due());
      ++held;
      continue;
    }
    Prospect& prospect = prospects_[route];
    if (outcome == kEnded) prospect.backoff.Reset();
    if (outcome == kFailed) prospect.not_before = After(prospect.backoff.Next());
    const std::deque<JobReservation::Sent> unfinished = std::move(reservation.unfinished());
    held = reservations_.erase(held);
    for (const JobReservation::Sent& sent : unfinished) FallBack(sent.pending);
    if (reservations_.empty()) memory_->FreeIdle();
  }
  if (Now() >= recorder_.due()) recorder_.Flush();
  return std::min(due, recorder_.due());
}

void DirectJobs::Watch(transport::Poller& poller) {
  for (auto& [route, reservation] : reservations_) reservation.Watch(poller);
}

void DirectJobs::OnResult(JobReservation::Sent& sent, CommandResult result) {
  PendingJob& pending = *sent.pending;
  if (pending.ending) return;
  // The executor has finished with them.
  pending.lent_outputs.clear();
  if (result.slice_printed) return FallBack(sent.pending);
  v1::Job job = *sent.common;
  job.set_id(pending.id);
  job.set_submitted_unix_us(absl::ToUnixMicros(sent.submitted));
  job.set_finished_unix_us(absl::ToUnixMicros(Now()));
  job.mutable_times()->set_run(result.seconds());
  recorder_.Add(sent.common, job);
  table_.End(sent.pending, sent.job.ResultOf(std::move(job), std::move(result), pending.request));
}

void DirectJobs::FallBack(const PendingJobPtr& pending) {
  if (pending->ending) return;
  if (const absl::Status status = pending->ReclaimOutputs(); !status.ok()) {
    return table_.End(pending, status);
  }
  send_to_broker_(pending);
}

void DirectJobs::Await(Lock& lock, const PendingJob& pending, absl::Time deadline) {
  pump_->Await(lock, deadline, [&] {
    return pending.ending.has_value() || pending.phase != PendingJob::Phase::kDirect;
  });
}

void DirectJobs::Settle(Lock& lock) {
  if (!pump_) return;
  const absl::Time deadline = After(kSettleTimeout);
  ++settling_;
  pump_->Await(lock, deadline, [this] {
    return std::ranges::all_of(reservations_,
                               [](auto& held) { return held.second.unfinished().empty(); });
  });
  recorder_.Flush();
  AwaitUntil(table_.changed(), lock, deadline, [this] { return recorder_.idle(); });
  --settling_;
}

void DirectJobs::Close(Lock& lock) {
  closing_ = true;
  if (!pump_) return;
  const absl::Time deadline = After(kLastRecordsTimeout);
  recorder_.Flush();
  pump_->Await(lock, deadline, [this] { return reservations_.empty(); });
  AwaitUntil(table_.changed(), lock, deadline, [this] { return recorder_.idle(); });
  pump_->Stop(lock);
  reservations_.clear();
}

}  // namespace encke::client
