#include "transport/engine/dialer.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "rpc/status.h"

namespace encke::transport {
namespace {

constexpr absl::Duration kDialTimeout = absl::Seconds(5);
// The node must lock memory and make queues, for one caller at a time.
constexpr absl::Duration kRdmaDialTimeout = absl::Seconds(20);
// A path that has just been repaired answers a new attempt sooner than an old one's retries. Every
// few attempts one has the full patience, in case the node is only slow.
constexpr absl::Duration kRedialTimeout = absl::Seconds(2);
constexpr int kHastyAttemptsInARow = 3;

}  // namespace

Dialer::Dialer(std::vector<Path> paths, Frame::Hello hello, MultipathSession& session,
               SessionSettings settings)
    : paths_(std::move(paths)),
      hello_(std::move(hello)),
      session_(session),
      settings_(std::move(settings)),
      states_(paths_.size()) {}

void Dialer::BeginCall(bool with_rdma, absl::Time now) {
  with_rdma_ = with_rdma;
  for (State& state : states_) {
    state.failed_in_call = false;
    // Nothing drives an attempt between calls, so its time may have run out through no fault.
    if (state.dialing && now >= state.due) state.dialing.reset();
    if (!state.dialing && session_.empty()) state.due = now;
  }
}

void Dialer::Lost(size_t path, const absl::Status& why, bool in_transfer, absl::Time now) {
  State& state = states_[path];
  state.missed = absl::IsUnavailable(why) || absl::IsDataLoss(why);
  const bool lasted = now - state.last_joined.value_or(now) > kLongestDelay;
  if (lasted || !in_transfer) state.backoff.Reset();
  state.BackOff(now);
}

void Dialer::Watch(Poller& poller) {
  for (State& state : states_) {
    if (state.dialing) state.dialing->Watch(poller);
  }
}

absl::Time Dialer::Turn(absl::Time now) {
  absl::Time next = absl::InfiniteFuture();
  for (size_t index = 0; index < paths_.size(); ++index) {
    if (session_.IsUp(index) || !IsWanted(index)) continue;
    if (const absl::Status status = Advance(index, now); !status.ok()) Failed(index, status, now);
    next = std::min(next, session_.IsUp(index) ? now : states_[index].due);
  }
  return next;
}

bool Dialer::IsWanted(size_t index) const {
  return with_rdma_ || states_[index].dialing || paths_[index].transport != v1::Traffic::RDMA;
}

absl::Duration Dialer::TimeoutFor(size_t index) const {
  const State& state = states_[index];
  const bool hasty = state.timeouts % (kHastyAttemptsInARow + 1) != kHastyAttemptsInARow;
  if (state.missed && hasty && !session_.empty()) return kRedialTimeout;
  return paths_[index].transport == v1::Traffic::RDMA ? kRdmaDialTimeout : kDialTimeout;
}

absl::Status Dialer::Advance(size_t index, absl::Time now) {
  State& state = states_[index];
  if (!state.dialing) {
    if (now < state.due) return absl::OkStatus();
    ENCKE_ASSIGN(state.dialing, paths_[index].dial());
    state.greeted = false;
    state.due = now + std::min(TimeoutFor(index), settings_.timeout);
    ++state.epoch;
  }
  Link& link = *state.dialing;
  const Link::Event event = link.Next();
  if (const auto* answer = std::get_if<Frame>(&event)) {
    const absl::Status rejection = rpc::FromRefusal(answer->rejection());
    if (!rejection.ok()) return absl::NotFoundError(rejection.message());
    if (std::exchange(state.missed, false)) {
      settings_.log(RailName(link.transport(), link.address()) + " is back");
    }
    state.last_joined = now;
    state.timeouts = 0;
    state.failure = absl::OkStatus();
    state.failed_in_call = false;
    session_.Join(index, state.epoch, std::move(state.dialing), now);
    return absl::OkStatus();
  }
  if (!state.greeted && link.ready()) {
    Frame frame;
    *frame.mutable_hello() = hello_;
    frame.mutable_hello()->set_path(index);
    frame.mutable_hello()->set_epoch(state.epoch);
    link.Send(frame);
    state.greeted = true;
  }
  ENCKE_TRY(link.health());
  if (now < state.due) return absl::OkStatus();
  ++state.timeouts;
  return absl::UnavailableError("it does not answer");
}

void Dialer::Failed(size_t index, const absl::Status& why, absl::Time now) {
  State& state = states_[index];
  const Path& path = paths_[index];
  // A node that is absent makes the call fail, but TCP would hide the lack of RDMA.
  if (path.transport == v1::Traffic::RDMA && state.failure.ok() && !state.last_joined &&
      !absl::IsAborted(why) && !absl::IsNotFound(why)) {
    settings_.log(
        absl::StrCat(RailName(path.transport, path.address), " cannot be used: ", why.message()));
    state.missed = true;
  }
  state.dialing.reset();
  state.failure = why;
  state.failed_in_call = true;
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
    if (counts && IsWanted(index) && !states_[index].failed_in_call) return false;
  }
  return true;
}

bool Dialer::NodeIsGone() const {
  return std::ranges::any_of(states_, [](const State& state) {
    return state.last_joined && state.failed_in_call && absl::IsNotFound(state.failure);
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
