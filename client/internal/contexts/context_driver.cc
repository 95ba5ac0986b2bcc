#include "client/internal/contexts/context_driver.h"

#include <algorithm>
#include <cstdio>

#include "base/ids.h"
#include "base/text.h"
#include "client/internal/failure_kind.h"
#include "proto/failure.h"
#include "rpc/status.h"

namespace encke::client {
namespace {

using v1::Failure;

constexpr absl::Duration kLeaveTimeout = absl::Seconds(1);
constexpr absl::Duration kWorkingAfter = absl::Seconds(5);
// How many devices may fail at one command before the command is taken to be at fault.
constexpr int kMaxRefusals = 3;
constexpr int kMaxCrashes = 2;
constexpr int kMaxAvoidedDevices = 32;

v1::ReserveRequest RequestFor(const ContextOptions& options) {
  v1::ReserveRequest request;
  request.set_id(options.id);
  for (const std::string& selector : options.require) request.add_require(ValidUtf8(selector));
  for (const std::string& selector : options.prefer) request.add_prefer(ValidUtf8(selector));
  request.set_program(options.program);
  request.set_no_port(options.no_port);
  request.set_timeout_seconds(absl::ToDoubleSeconds(options.timeout));
  return request;
}

// Such a failure would repeat on the same device.
bool IsRefusal(Failure::Kind kind) { return kind == Failure::BUILD || kind == Failure::LAUNCH; }

absl::Status StatusOf(const Failure& failure) {
  return absl::AbortedError(
      absl::StrCat(failure.message(), failure.log().empty() ? "" : "\n", failure.log()));
}

}  // namespace

ContextDriver::ContextDriver(Parts parts)
    : parts_(std::move(parts)),
      reservations_(parts_.broker, parts_.store, RequestFor(parts_.options), parts_.wake) {}

absl::Time ContextDriver::Advance() {
  reservations_.Refresh();
  for (std::optional<State> before; before != state_;) {
    before = state_;
    if (state_ == State::kIdle) AdvanceIdle();
    if (state_ == State::kAsking) AdvanceAsking();
    if (state_ == State::kConnected) AdvanceConnected();
    if (state_ == State::kLeaving) AdvanceLeaving();
  }
  if (state_ == State::kConnected) return link_->due();
  if (state_ == State::kAsking)
    return stalled_since_ ? After(absl::Milliseconds(100)) : absl::InfiniteFuture();
  return state_until_ > Now() ? state_until_ : absl::InfiniteFuture();
}

void ContextDriver::Watch(transport::Poller& poller) {
  if (link_) link_->Watch(poller);
}

uint32_t ContextDriver::WantedRevision() const {
  return one_kernel_at_a_time_ ? parts_.log.NextRevision() : parts_.log.LastRevision();
}

std::vector<Kernel> ContextDriver::UpdateNeeds() {
  v1::ReserveRequest& request = reservations_.request();
  request.clear_needs();
  request.set_revision(WantedRevision());
  v1::ContextNeeds& needs = *request.mutable_needs();
  needs.set_api(parts_.options.api);
  needs.set_bytes(parts_.log.array_bytes());
  if (!parts_.array_sizes.empty()) needs.set_largest_bytes(*parts_.array_sizes.rbegin());
  needs.set_queued_launches(parts_.log.unsent());
  return parts_.needs.AddTo(request.revision(), needs);
}

void ContextDriver::AdvanceIdle() {
  if (settled()) return reservations_.Close(reported_failure_);
  if (!started_ || Now() < state_until_) return;
  parts_.log.Rewind();
  reservations_.AskForNextEpoch(UpdateNeeds());
  state_ = State::kAsking;
}

bool ContextDriver::HandleRefusal() {
  const absl::Status status = reservations_.broker_status();
  const Failure& ended = reservations_.reservation().ended();
  if (ended.kind() == Failure::CANCELLED) {
    FailForGood(absl::CancelledError(absl::StrCat("context ", reservations_.request().id(), " was ",
                                                  ended.message())),
                Failure::CANCELLED);
  } else if (rpc::MeansAccessDenied(status)) {
    FailForGood(status, Failure::CANCELLED);
  } else if (absl::IsAlreadyExists(status) && parts_.options.on_new_id) {
    reservations_.request().set_id(absl::StrCat(parts_.options.id, "-", RandomId().substr(0, 6)));
    parts_.options.on_new_id(reservations_.request().id());
    state_ = State::kIdle;
  } else if (!status.ok() && !absl::IsUnavailable(status)) {
    Fail(parts_.log.delivered(), status, Failure::NO_DEVICE);
  } else {
    return false;
  }
  return true;
}

void ContextDriver::AdvanceAsking() {
  if (HandleRefusal()) return;
  const v1::Reservation& reservation = reservations_.reservation();
  if (reservation.has_ended()) {
    if (!reservation.device().empty() || !IsRefusal(reservation.ended().kind())) {
      return Lose(reservation.ended(), 0);
    }
    return GiveUpPlacing(Invalid(reservation.ended().message()), Failure::LAUNCH);
  }
  if (auto connection = reservations_.TakeConnection()) {
    if (!connection->ok()) {
      ++failed_connections_;
      const absl::Status cause = Annotate(connection->status(), "cannot reach its worker");
      return Lose(schema::MakeFailure(Failure::TRANSFER, std::string(cause.message())), 0);
    }
    link_.emplace(**std::move(connection),
                  CommandLink::Parts{parts_.store, parts_.memory, parts_.wake});
    connected_at_ = Now();
    parts_.log.set_device(reservation.device());
    checkpoints_before_link_ = parts_.log.checkpoints();
    state_ = State::kConnected;
    return;
  }
  if (!reservation.blocked().empty() && suspect_ && IsRefusal(suspect_->cause.kind())) {
    return Fail(suspect_->entry, StatusOf(suspect_->cause), suspect_->cause.kind());
  }
  if (!reservation.blocked().empty() && parts_.log.NextRevision() < WantedRevision()) {
    return GiveUpPlacing(absl::OkStatus(), Failure::NO_DEVICE);
  }
  if (parts_.log.delivered() == parts_.log.end()) return;
  if (!stalled_since_) stalled_since_ = Now();
  const absl::Duration limit =
      has_left_device_ ? parts_.options.recovery_timeout : parts_.options.device_timeout;
  if (Now() - *stalled_since_ < limit) return;
  std::string why = reservation.blocked();
  if (why.empty()) why = std::string(reservations_.broker_status().message());
  if (why.empty()) why = reservations_.request().ended().message();
  GiveUpPlacing(absl::UnavailableError(absl::StrCat(
                    "no device could run context ", reservations_.request().id(), " within its ",
                    has_left_device_ ? "recovery_timeout" : "device_timeout", " of ",
                    FormatSeconds(absl::ToDoubleSeconds(limit)), " (", why, ")")),
                Failure::NO_DEVICE);
}

void ContextDriver::GiveUpPlacing(const absl::Status& status, Failure::Kind kind) {
  if (parts_.log.NextRevision() == WantedRevision())
    return Fail(parts_.log.delivered(), status, kind);
  one_kernel_at_a_time_ = true;
  state_ = State::kIdle;
}

void ContextDriver::TakeResults() {
  ReplayLog& log = parts_.log;
  std::string printed;
  absl::Status status;
  while (status.ok()) {
    const std::optional<CommandResult> result = link_->Next();
    if (!result) break;
    status = log.Complete(*result, printed);
  }
  Print(printed);
  link_->set_checkpoints(log.checkpoints() - checkpoints_before_link_);
  if (log.delivered() > progress_mark_) {
    progress_mark_ = log.delivered();
    backoff_.Reset();
    must_pause_ = has_left_device_ = false;
    stalled_since_.reset();
    if (suspect_ && log.delivered() >= std::max(suspect_->entry + 1, single_step_until_)) {
      suspect_.reset();
    }
  }
  if (absl::IsDataLoss(status)) return FailForGood(status, Failure::DEVICE);
  if (!status.ok())
    Fail(log.delivered(), Annotate(status, "cannot keep a checkpoint"), Failure::TRANSFER);
}

void ContextDriver::AdvanceConnected() {
  ReplayLog& log = parts_.log;
  link_->Receive();
  TakeResults();
  if (!link_ || HandleRefusal()) return;
  if (const v1::Completion* failed = link_->failure()) {
    if (failed->suspects() > 0 && log.BlameFor(failed->suspects()).certain)
      Print(failed->printed());
    return Lose(failed->failure(), failed->suspects());
  }
  const v1::Reservation& reservation = reservations_.reservation();
  if (reservation.has_ended()) return Lose(reservation.ended(), 0);
  const bool leaving = !reservation.move_reason().empty();
  if (!leaving && WantedRevision() > reservations_.request().revision()) {
    reservations_.AskForRevision(UpdateNeeds());
  }
  log.Feed(*link_, {.end = stop_at_,
                    .revision = static_cast<uint32_t>(reservation.revision()),
                    .single_step_until = single_step_until_,
                    .leaving = leaving,
                    .now = absl::ToDoubleSeconds(Now() - absl::UnixEpoch())});
  link_->Send();
  link_->set_checkpoints(log.checkpoints() - checkpoints_before_link_);
  if (settled()) return Leave();
  if (!leaving || !log.IsSaved()) return;
  v1::ReserveRequest& request = reservations_.request();
  request.set_moves(request.moves() + 1);
  request.clear_ended();
  // A context that must leave for a new kernel's sake waits only as long as a new context would.
  has_left_device_ = reservation.revision() == request.revision();
  Leave();
}

void ContextDriver::Leave() {
  const bool orderly = link_ && link_->unfinished() == 0;
  link_.reset();
  state_ = orderly ? State::kLeaving : State::kIdle;
  state_until_ = orderly ? After(kLeaveTimeout) : absl::InfinitePast();
}

void ContextDriver::AdvanceLeaving() {
  if (!reservations_.reservation().has_ended() && Now() < state_until_) return;
  state_ = State::kIdle;
  state_until_ = std::exchange(must_pause_, true) ? After(backoff_.Next()) : absl::InfinitePast();
}

void ContextDriver::Avoid(Failure::Kind kind) {
  const v1::Reservation& reservation = reservations_.reservation();
  if (reservation.device().empty() || kind == Failure::RECALLED) return;
  auto& failed = *reservations_.request().mutable_failed();
  const auto is_known = [&](const v1::ReserveRequest::FailedDevice& earlier) {
    return earlier.device() == reservation.device() && earlier.kind() == kind &&
           earlier.ported() == reservation.ported();
  };
  if (std::ranges::any_of(failed, is_known)) return;
  if (failed.size() == kMaxAvoidedDevices) failed.DeleteSubrange(0, 1);
  v1::ReserveRequest::FailedDevice& device = *failed.Add();
  device.set_device(reservation.device());
  device.set_kind(kind);
  device.set_ported(reservation.ported());
}

void ContextDriver::Lose(Failure cause, uint32_t suspects) {
  const Failure::Kind kind = cause.kind();
  const bool was_connected = link_.has_value();
  Avoid(kind);
  link_.reset();
  state_ = State::kIdle;
  state_until_ = std::exchange(must_pause_, true) ? After(backoff_.Next()) : absl::InfinitePast();
  v1::ReserveRequest& request = reservations_.request();
  // A failure to connect says less than the loss that came before it.
  if (was_connected || !has_left_device_ || !request.has_ended()) {
    *request.mutable_ended() = schema::MakeFailure(kind, cause.message());
  }
  const bool may_be_command = kind == Failure::CRASH || kind == Failure::TIMEOUT || IsRefusal(kind);
  if (was_connected && may_be_command) {
    const auto [entry, certain] = parts_.log.BlameFor(suspects);
    const std::string name = parts_.needs.NameOf(parts_.log.KernelAt(entry));
    if (certain && !name.empty()) cause.set_message(absl::StrCat(name, ": ", cause.message()));
    const int failures = suspect_ && entry < std::max(suspect_->entry + 1, single_step_until_)
                             ? suspect_->failures + 1
                             : 1;
    const int most = kind == Failure::TIMEOUT ? 1
                     : kind == Failure::CRASH ? kMaxCrashes
                                              : kMaxRefusals;
    // A replay may fail again and again among commands that cannot be run one at a time any more.
    if (failures >= (certain ? most : most + 1)) return Fail(entry, StatusOf(cause), kind);
    suspect_ = {entry, failures, std::move(cause)};
    single_step_until_ = std::max(single_step_until_, entry + suspects);
  }
  if (!was_connected) return;
  // A device that has kept the context for a while was at work on it, even if nothing has ended.
  const bool has_worked = Now() - connected_at_ > kWorkingAfter;
  if (has_worked) stalled_since_.reset();
  has_left_device_ |= has_worked || parts_.log.delivered() > 0;
  if (!IsRefusal(kind)) request.set_recoveries(request.recoveries() + 1);
}

void ContextDriver::Fail(uint64_t entry, const absl::Status& status, Failure::Kind kind) {
  if (failure_.ok() || entry < stop_at_) {
    failure_ = WithFailureKind(status, kind);
    reported_failure_ = schema::MakeFailure(kind, ValidUtf8(status.message()));
  }
  stop_at_ = std::min(stop_at_, entry);
  parts_.log.FailFrom(stop_at_, failure_);
  parts_.needs.Truncate(parts_.log.LastRevision());
  link_.reset();
  state_ = State::kIdle;
  state_until_ = absl::InfinitePast();
  // The devices that refused this command may well run the others.
  reservations_.request().clear_failed();
  suspect_.reset();
  single_step_until_ = 0;
  one_kernel_at_a_time_ = must_pause_ = has_left_device_ = false;
  stalled_since_.reset();
}

void ContextDriver::FailForGood(const absl::Status& status, Failure::Kind kind) {
  failure_ = absl::OkStatus();
  resumable_ = false;
  Fail(parts_.log.delivered(), status, kind);
}

void ContextDriver::Cancel(uint64_t entry) {
  Fail(entry, absl::CancelledError("cancelled by its program"), Failure::CANCELLED);
  // The broker would take that for the end of the whole context.
  reported_failure_.reset();
}

absl::Status ContextDriver::Resume() {
  if (!resumable_ || failure_.ok()) return failure_;
  parts_.log.DropUnusedArrays(stop_at_);
  failure_ = absl::OkStatus();
  reported_failure_.reset();
  stop_at_ = UINT64_MAX;
  return absl::OkStatus();
}

void ContextDriver::Close() {
  const std::optional<Failure> reported = reported_failure_;
  // The worker's last usage is worth a short wait, but not one for a launch that nobody wants.
  const bool orderly = link_ && parts_.log.queued_launches() == 0;
  if (resumable_) FailForGood(absl::CancelledError("the context was closed"), Failure::CANCELLED);
  reported_failure_ = reported;
  if (!orderly) return;
  state_ = State::kLeaving;
  state_until_ = After(kLeaveTimeout);
}

void ContextDriver::Print(const std::string& text) const {
  if (text.empty()) return;
  if (parts_.options.on_print) return parts_.options.on_print(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

ContextStatistics ContextDriver::statistics() const {
  const v1::ReserveRequest& request = reservations_.request();
  return {.device = link_ ? reservations_.reservation().device() : "",
          .blocked = state_ == State::kAsking ? reservations_.reservation().blocked() : "",
          .checkpoints = parts_.log.checkpoints(),
          .moves = request.moves(),
          .recoveries = request.recoveries(),
          .failed_connections = failed_connections_,
          .log_commands = parts_.log.size(),
          .log_bytes = parts_.log.bytes()};
}

}  // namespace encke::client
