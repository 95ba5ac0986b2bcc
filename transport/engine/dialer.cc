#include "transport/engine/dialer.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

constexpr absl::Duration kDialTimeout = absl::Seconds(5);
// Longer, because the node must lock memory and create queues, for one caller at a time.
constexpr absl::Duration kRdmaDialTimeout = absl::Seconds(20);
// A repaired path answers a new attempt sooner than an old attempt's retransmissions, so redials
// time out quickly. Every few attempts, one gets the full timeout in case the node is only slow.
constexpr absl::Duration kRedialTimeout = absl::Seconds(2);
constexpr int kShortAttemptsInARow = 3;
// A firewall that drops packets gives no answer, so a relay is tried before the direct paths fail.
constexpr absl::Duration kRelayAfter = absl::Milliseconds(500);

}  // namespace

Dialer::Dialer(std::vector<Path> paths, Frame::Hello hello, MultipathSession& session,
               SessionSettings settings)
    : paths_(std::move(paths)),
      hello_(std::move(hello)),
      session_(session),
      settings_(std::move(settings)),
      states_(paths_.size()) {}

void Dialer::BeginRequest(bool with_rdma, absl::Time now) {
  with_rdma_ = with_rdma;
  stranded_since_.reset();
  for (State& state : states_) {
    state.failed_in_request = false;
    // Nothing drives an attempt between requests, so an expired one says nothing about its path.
    if (state.dialing && now >= state.due) state.dialing.reset();
    if (!state.dialing && session_.empty()) state.due = now;
  }
}

void Dialer::OnLinkLost(size_t path, const absl::Status& why, bool in_transfer, absl::Time now) {
  State& state = states_[path];
  state.broken = absl::IsUnavailable(why) || absl::IsDataLoss(why);
  const bool lasted = now - state.last_connected.value_or(now) > kLongestDelay;
  if (lasted || !in_transfer) state.backoff.Reset();
  state.BackOff(now);
}

void Dialer::Watch(Poller& poller) {
  for (State& state : states_) {
    if (state.dialing) state.dialing->Watch(poller);
  }
}

absl::Time Dialer::Step(absl::Time now) {
  absl::Time next = absl::InfiniteFuture();
  for (size_t index = 0; index < paths_.size(); ++index) {
    // The relays come last, so the direct paths have just had their step.
    if (paths_[index].transport == v1::Traffic::RELAY)
      next = std::min(next, UpdateRelaysWanted(now));
    if (session_.IsUp(index) || !IsWanted(index)) continue;
    if (const absl::Status status = Advance(index, now); !status.ok())
      FailAttempt(index, status, now);
    next = std::min(next, session_.IsUp(index) ? now : states_[index].due);
  }
  return next;
}

absl::Time Dialer::UpdateRelaysWanted(absl::Time now) {
  bool stranded = true;
  bool all_failed = true;
  for (size_t index = 0; index < paths_.size(); ++index) {
    if (paths_[index].transport == v1::Traffic::RELAY) continue;
    stranded &= !session_.IsUp(index) || session_.silent();
    all_failed &= !IsWanted(index) || states_[index].failed_in_request;
  }
  stranded_since_ = stranded ? std::optional(stranded_since_.value_or(now)) : std::nullopt;
  const absl::Time due = stranded_since_.value_or(absl::InfiniteFuture()) + kRelayAfter;
  // One relay is enough.
  const bool needed = stranded && !session_.Has(v1::Traffic::RELAY);
  relays_wanted_ = needed && (all_failed || now >= due);
  return needed && !relays_wanted_ ? due : absl::InfiniteFuture();
}

bool Dialer::IsWanted(size_t index) const {
  if (paths_[index].transport == v1::Traffic::RELAY)
    return relays_wanted_ || states_[index].dialing;
  return with_rdma_ || states_[index].dialing || paths_[index].transport != v1::Traffic::RDMA;
}

absl::Duration Dialer::TimeoutFor(size_t index) const {
  const State& state = states_[index];
  const bool is_short =
      state.timeouts_in_a_row % (kShortAttemptsInARow + 1) != kShortAttemptsInARow;
  if (state.broken && is_short && !session_.empty()) return kRedialTimeout;
  return paths_[index].transport == v1::Traffic::RDMA ? kRdmaDialTimeout : kDialTimeout;
}

absl::Status Dialer::Advance(size_t index, absl::Time now) {
  State& state = states_[index];
  if (!state.dialing) {
    if (now < state.due) return absl::OkStatus();
    ENCKE_ASSIGN(state.dialing, paths_[index].dial());
    state.sent_hello = false;
    state.due = now + std::min(TimeoutFor(index), settings_.timeout);
    ++state.epoch;
  }
  Link& link = *state.dialing;
  const Link::Event event = link.Next();
  if (const auto* answer = std::get_if<Frame>(&event)) {
    const absl::Status rejection = rpc::FromRefusal(answer->rejection());
    if (!rejection.ok()) return absl::NotFoundError(rejection.message());
    if (std::exchange(state.broken, false)) {
      settings_.log(RailName(link.transport(), link.address()) + " is back");
    }
    state.last_connected = now;
    state.timeouts_in_a_row = 0;
    state.failure = absl::OkStatus();
    state.failed_in_request = false;
    session_.AddLink(index, state.epoch, std::move(state.dialing), now);
    return absl::OkStatus();
  }
  if (!state.sent_hello && link.ready()) {
    Frame frame;
    *frame.mutable_hello() = hello_;
    frame.mutable_hello()->set_path(index);
    frame.mutable_hello()->set_epoch(state.epoch);
    link.Send(frame);
    state.sent_hello = true;
  }
  if (link.transport() == v1::Traffic::RELAY && absl::IsAborted(link.health())) {
    return absl::NotFoundError("the node is not connected to it");
  }
  ENCKE_TRY(link.health());
  if (now < state.due) return absl::OkStatus();
  ++state.timeouts_in_a_row;
  return absl::UnavailableError("it does not answer");
}

void Dialer::FailAttempt(size_t index, const absl::Status& why, absl::Time now) {
  State& state = states_[index];
  const Path& path = paths_[index];
  // Log only RDMA failures, which the fallback to TCP would hide. An absent node fails the request.
  if (path.transport == v1::Traffic::RDMA && state.failure.ok() && !state.last_connected &&
      !absl::IsAborted(why) && !absl::IsNotFound(why)) {
    settings_.log(
        absl::StrCat(RailName(path.transport, path.address), " cannot be used: ", why.message()));
    state.broken = true;
  }
  state.dialing.reset();
  state.failure = why;
  state.failed_in_request = true;
  state.BackOff(now);
}

bool Dialer::ExpectsRdma() const {
  for (size_t index = 0; index < paths_.size(); ++index) {
    if (with_rdma_ && paths_[index].transport == v1::Traffic::RDMA && !session_.IsUp(index) &&
        states_[index].failure.ok()) {
      return true;
    }
  }
  return false;
}

bool Dialer::AllFailed(bool rdma_only) const {
  for (size_t index = 0; index < paths_.size(); ++index) {
    const bool counts = !rdma_only || paths_[index].transport == v1::Traffic::RDMA;
    if (counts && IsWanted(index) && !states_[index].failed_in_request) return false;
  }
  return true;
}

bool Dialer::NodeIsGone() const {
  return std::ranges::any_of(states_, [](const State& state) {
    return state.last_connected && state.failed_in_request && absl::IsNotFound(state.failure);
  });
}

std::string Dialer::Failures(bool rdma_only) const {
  std::vector<std::string> failures;
  for (size_t index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    const absl::Status& failure = states_[index].failure;
    if (failure.ok() || (rdma_only && path.transport != v1::Traffic::RDMA)) continue;
    failures.push_back(
        absl::StrCat(RailName(path.transport, path.address), ": ", failure.message()));
  }
  return Printable(absl::StrJoin(failures, "; "));
}

}  // namespace encke::transport
