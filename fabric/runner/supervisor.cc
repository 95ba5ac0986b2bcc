#include "fabric/runner/supervisor.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "base/clock.h"

namespace encke::fabric {
namespace {

constexpr uint64_t kMaxOutcomeBytes = 4 * kMiB;
// A signal that arrives just before poll does not interrupt it, so no wait is longer than this.
constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

class Supervisor {
 public:
  explicit Supervisor(const SupervisorOptions& options)
      : options_(options), peer_(options.peer), deadline_(After(options.limit)) {}

  CaseOutcome Run() {
    while (!own_ended_ || (in_lockstep() && peer_ != nullptr && !peer_outcome_)) {
      std::array<pollfd, 2> watched = {
          pollfd{own_ended_ ? -1 : options_.process.channel().fd(), POLLIN},
          pollfd{peer_ == nullptr || peer_outcome_ ? -1 : peer_->fd(), POLLIN}};
      const absl::Duration wait =
          std::clamp(deadline_ - Now(), absl::ZeroDuration(), kPollInterval);
      poll(watched.data(), watched.size(), static_cast<int>(absl::ToInt64Milliseconds(wait)) + 1);
      // Read the script first, so that a failure of the peer does not hide its own.
      if (watched[0].revents != 0) {
        ReceiveFromScript();
      } else if (watched[1].revents != 0) {
        ReceiveFromPeer();
      }
      CheckLimits();
    }
    const bool is_client = options_.role == "client";
    if (peer_outcome_ && is_client) std::swap(*peer_outcome_, result_.outcome);
    if (peer_outcome_) Join(*peer_outcome_);
    return std::move(result_);
  }

 private:
  bool in_lockstep() const { return !options_.at_prompt; }

  void ReceiveFromScript() {
    Message message;
    if (!options_.process.channel().Receive(message, After(kMessageTimeout)).ok()) {
      return EndWithFailure(options_.process.DescribeExit());
    }
    if (!message.label().empty()) SendToPeer(message);
    if (options_.on_output) {
      for (const std::string& text : message.outcome().output()) options_.on_output(text);
      message.mutable_outcome()->clear_output();
    }
    outcome_bytes_ += message.outcome().ByteSizeLong();
    if (outcome_bytes_ > kMaxOutcomeBytes) {
      return EndWithFailure(
          options_.process.Stop("more than " + FormatBytes(kMaxOutcomeBytes) + " of output"));
    }
    result_.outcome.MergeFrom(message.outcome());
    if (message.ended()) End();
  }

  void ReceiveFromPeer() {
    Message message;
    if (const absl::Status heard = peer_->Receive(message, After(kMessageTimeout)); !heard.ok()) {
      return LosePeer(heard);
    }
    if (message.ended()) peer_outcome_ = std::move(*message.mutable_outcome());
    if (own_ended_) return;
    // The peer has failed or skipped, so any later failure here would only be a consequence.
    if (peer_outcome_ &&
        (!peer_outcome_->failures().empty() || !peer_outcome_->skipped().empty())) {
      options_.process.Stop("");
      return End();
    }
    message.clear_outcome();
    message.clear_line();
    options_.process.channel().Send(message, After(kMessageTimeout)).IgnoreError();
  }

  void CheckLimits() {
    if (own_ended_) {
      if (peer_outcome_ || peer_ == nullptr || !in_lockstep()) return;
      if (Now() > deadline_ + kMessageTimeout) LosePeer(absl::UnavailableError("it is silent"));
      if (interrupted != 0) LosePeer(absl::CancelledError("this end was interrupted"));
    } else if (interrupted != 0) {
      EndWithFailure(options_.process.Stop("an interrupt"));
      peer_ = nullptr;
    } else if (Now() >= deadline_) {
      Failure failure = options_.process.Stop("no end");
      failure.set_detail(absl::StrCat("it was stopped after ", absl::FormatDuration(options_.limit),
                                      ", the --case-timeout"));
      EndWithFailure(std::move(failure));
    }
  }

  void EndWithFailure(Failure failure) {
    *result_.outcome.add_failures() = std::move(failure);
    result_.process_ended = true;
    End();
  }

  void LosePeer(const absl::Status& why) {
    result_.peer_link = absl::AbortedError(absl::StrCat("the peer was lost: ", why.message()));
    peer_ = nullptr;
    if (in_lockstep()) {
      options_.process.Stop("");
      result_.outcome.add_failures()->set_detail(std::string(result_.peer_link.message()));
      own_ended_ = true;
      return;
    }
    Message ended;
    ended.set_ended(true);
    options_.process.channel().Send(ended, After(kMessageTimeout)).IgnoreError();
  }

  void SendToPeer(const Message& message) {
    if (peer_ == nullptr) return;
    if (const absl::Status sent = peer_->Send(message, After(kMessageTimeout)); !sent.ok()) {
      LosePeer(sent);
    }
  }

  // The script's process stays alive, or a peer that is still running would see a disconnection.
  void End() {
    own_ended_ = true;
    Outcome& own = result_.outcome;
    for (Failure& failure : *own.mutable_failures()) {
      failure.set_side(options_.role);
      for (const Failure& known : own.departures()) {
        if (known.call() == failure.call() && known.actual() == failure.actual()) {
          failure.set_departure(known.departure());
        }
      }
    }
    for (Outcome::Measurement& one : *own.mutable_measurements()) one.set_side(options_.role);
    if (const std::string log = options_.process.Log(); !log.empty()) own.add_log(log);
    if (!in_lockstep()) return;
    Message message;
    *message.mutable_outcome() = own;
    message.set_ended(true);
    SendToPeer(message);
  }

  // Appends the client's outcome to the server's.
  void Join(Outcome& client) {
    Outcome& all = result_.outcome;
    const bool both_passed = all.failures().empty() && client.failures().empty() &&
                             all.skipped().empty() && client.skipped().empty();
    if (both_passed && !std::ranges::equal(all.cases(), client.cases())) {
      all.add_failures()->set_detail("the peers define different cases; give both the same --set");
    }
    client.clear_cases();
    all.MergeFrom(client);
  }

  const SupervisorOptions& options_;
  Channel* peer_;
  const absl::Time deadline_;
  CaseOutcome result_;
  uint64_t outcome_bytes_ = 0;
  bool own_ended_ = false;
  std::optional<Outcome> peer_outcome_;
};

}  // namespace

void CatchInterrupts(std::initializer_list<int> signals) {
  // Without SA_RESTART, so that the prompt's read ends.
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  for (const int number : signals) sigaction(number, &action, nullptr);
}

CaseOutcome Supervise(const SupervisorOptions& options) { return Supervisor(options).Run(); }

}  // namespace encke::fabric
