#include "client/internal/direct/job_reservation.h"

#include "base/ids.h"
#include "proto/names.h"

namespace encke::client {
namespace {

constexpr absl::Duration kOpenTimeout = absl::Seconds(30);
constexpr absl::Duration kIdleTimeout = absl::Seconds(5);
// With no result for this long, the device is held up, and the broker may know a better one.
constexpr absl::Duration kStallTimeout = absl::Milliseconds(500);
constexpr absl::Duration kColdStallTimeout = absl::Seconds(2);
// The worker's own limit, in case the client is suspended.
constexpr double kLaunchTimeoutSeconds = 3;
// While results are awaited, so many jobs are worth a batch.
constexpr int kJobsForBatch = 32;
constexpr size_t kMaxWarmKinds = 4096;

v1::ReserveRequest ReserveRequestFor(const Route& route) {
  v1::ReserveRequest request;
  request.set_id(RandomId());
  request.set_for_jobs(true);
  request.add_require(absl::StrCat("device=", route.first, ",api=", schema::Name(route.second)));
  request.set_timeout_seconds(kLaunchTimeoutSeconds);
  return request;
}

}  // namespace

JobReservation::JobReservation(const Route& route, BrokerConnection& broker,
                               CommandLink::Parts parts)
    : parts_(std::move(parts)),
      reservations_(broker, parts_.store, ReserveRequestFor(route), parts_.wake),
      due_(After(kOpenTimeout)) {
  reservations_.AskForNextEpoch({});
}

JobReservation::~JobReservation() { Close(); }

void JobReservation::Close() {
  link_.reset();
  reservations_.Close(std::nullopt);
}

bool JobReservation::closed() {
  reservations_.Refresh();
  return !reservations_.closing();
}

bool JobReservation::Takes(const DirectJob& job) const {
  return ready_ && link_ && link_->HasRoom() && reservations_.reservation().move_reason().empty() &&
         (link_->is_local() || !job.has_large_arrays());
}

absl::Status JobReservation::Add(Sent sent) {
  PendingJob& pending = *sent.pending;
  ENCKE_TRY(sent.job.AddTo(*link_, pending.request, parts_.memory, pending.lent_outputs));
  queued_seconds_ += sent.predicted_seconds;
  sent_.push_back(std::move(sent));
  if (sent_.size() == 1) SetDeadline();
  if (sent_.size() == 1 || link_->unsent() >= kJobsForBatch) link_->Send();
  return absl::OkStatus();
}

void JobReservation::SetDeadline() {
  if (sent_.empty()) {
    due_ = After(kIdleTimeout);
  } else {
    due_ = After(warm_.contains(sent_.front().job.kind()) ? kStallTimeout : kColdStallTimeout);
  }
}

bool JobReservation::Connect() {
  auto connection = reservations_.TakeConnection();
  if (!connection) return reservations_.reservation().blocked().empty();
  if (!connection->ok()) return false;
  link_.emplace(**std::move(connection), parts_);
  // The answer to any command shows that the executor has started, which takes a while.
  v1::Command command;
  Range{.memory = 1, .size_bytes = 1}.CopyTo(*command.mutable_allocate());
  link_->Add(command.SerializeAsString(), /*is_launch=*/false);
  return true;
}

JobReservation::Outcome JobReservation::Advance(
    absl::FunctionRef<void(Sent&, CommandResult)> on_result) {
  reservations_.Refresh();
  if (!link_ && !Connect()) return Outcome::kFailed;
  if (link_) {
    link_->Send();
    link_->Receive();
    bool progressed = false;
    for (std::optional<CommandResult> result; (result = link_->Next()); progressed = true) {
      if (!std::exchange(ready_, true)) continue;
      if (warm_.size() < kMaxWarmKinds) warm_.insert(sent_.front().job.kind());
      queued_seconds_ -= sent_.front().predicted_seconds;
      on_result(sent_.front(), *std::move(result));
      sent_.pop_front();
    }
    if (progressed) SetDeadline();
    if (link_->failure() != nullptr) return Outcome::kFailed;
  }
  const v1::Reservation& reservation = reservations_.reservation();
  if (reservation.has_ended() || !reservations_.broker_status().ok()) return Outcome::kFailed;
  const bool idle = ready_ && sent_.empty();
  if (idle && !reservation.move_reason().empty()) return Outcome::kEnded;
  if (Now() < due_) return Outcome::kOpen;
  return idle ? Outcome::kEnded : Outcome::kFailed;
}

void JobReservation::Watch(transport::Poller& poller) {
  if (link_) link_->Watch(poller);
}

}  // namespace encke::client
