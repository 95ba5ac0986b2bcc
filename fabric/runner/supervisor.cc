#include "fabric/runner/supervisor.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/status.h"

namespace encke::fabric {
namespace {

constexpr uint64_t kMaxOutcomeBytes = 4 * kMiB;
// Nothing ends a wait but a message or a signal, and a signal may come just before it.
constexpr absl::Duration kLongestNap = absl::Milliseconds(250);

class Supervisor {
 public:
  explicit Supervisor(const Supervision& supervision)
      : given_(supervision), peer_(supervision.peer), deadline_(After(supervision.limit)) {}

  Verdict Run() {
    while (!own_ended_ || (in_step() && peer_ != nullptr && !other_)) {
      std::array<pollfd, 2> watched = {
          pollfd{own_ended_ ? -1 : given_.subject.channel().fd(), POLLIN},
          pollfd{peer_ == nullptr || other_ ? -1 : peer_->fd(), POLLIN}};
      const absl::Duration nap = std::clamp(deadline_ - Now(), absl::ZeroDuration(), kLongestNap);
      poll(watched.data(), watched.size(), static_cast<int>(absl::ToInt64Milliseconds(nap)) + 1);
      // The subject first, so that its own failure is not lost to the peer's.
      if (watched[0].revents != 0) {
        HearSubject();
      } else if (watched[1].revents != 0) {
        HearPeer();
      }
      CheckLimits();
    }
    const bool is_client = given_.role == "client";
    if (other_ && is_client) std::swap(*other_, verdict_.outcome);
    if (other_) Join(*other_);
    return std::move(verdict_);
  }

 private:
  bool in_step() const { return !given_.at_prompt; }

  void HearSubject() {
    Message message;
    if (!given_.subject.channel().Receive(message, After(kMessageTimeout)).ok()) {
      return Lose(given_.subject.Obituary());
    }
    if (!message.label().empty()) TellPeer(message);
    if (given_.on_output) {
      for (const std::string& text : message.outcome().output()) given_.on_output(text);
      message.mutable_outcome()->clear_output();
    }
    outcome_bytes_ += message.outcome().ByteSizeLong();
    if (outcome_bytes_ > kMaxOutcomeBytes) {
      return Lose(given_.subject.Stop("more than " + FormatBytes(kMaxOutcomeBytes) + " of output"));
    }
    verdict_.outcome.MergeFrom(message.outcome());
    if (message.ended()) End();
  }

  void HearPeer() {
    Message message;
    if (const absl::Status heard = peer_->Receive(message, After(kMessageTimeout)); !heard.ok()) {
      return LosePeer(heard);
    }
    if (message.ended()) other_ = std::move(*message.mutable_outcome());
    if (own_ended_) return;
    // Whatever this end would find next follows from that.
    if (other_ && (!other_->failures().empty() || !other_->skipped().empty())) {
      given_.subject.Stop("");
      return End();
    }
    message.clear_outcome();
    message.clear_line();
    given_.subject.channel().Send(message, After(kMessageTimeout)).IgnoreError();
  }

  void CheckLimits() {
    if (own_ended_) {
      if (other_ || peer_ == nullptr || !in_step()) return;
      if (Now() > deadline_ + kMessageTimeout) LosePeer(absl::UnavailableError("it is silent"));
      if (interrupted != 0) LosePeer(absl::CancelledError("this end was interrupted"));
    } else if (interrupted != 0) {
      Lose(given_.subject.Stop("an interrupt"));
      peer_ = nullptr;
    } else if (Now() >= deadline_) {
      Failure failure = given_.subject.Stop("no end");
      failure.set_detail(absl::StrCat("it was stopped after ", absl::FormatDuration(given_.limit),
                                      ", the --case-timeout"));
      Lose(std::move(failure));
    }
  }

  void Lose(Failure failure) {
    *verdict_.outcome.add_failures() = std::move(failure);
    verdict_.subject_gone = true;
    End();
  }

  void LosePeer(const absl::Status& why) {
    verdict_.peer_link = absl::AbortedError(absl::StrCat("the peer was lost: ", why.message()));
    peer_ = nullptr;
    if (in_step()) {
      given_.subject.Stop("");
      verdict_.outcome.add_failures()->set_detail(std::string(verdict_.peer_link.message()));
      own_ended_ = true;
      return;
    }
    Message ended;
    ended.set_ended(true);
    given_.subject.channel().Send(ended, After(kMessageTimeout)).IgnoreError();
  }

  void TellPeer(const Message& message) {
    if (peer_ == nullptr) return;
    if (const absl::Status sent = peer_->Send(message, After(kMessageTimeout)); !sent.ok()) {
      LosePeer(sent);
    }
  }

  // The subject lives on until the peer has ended too, or the peer would see a disconnection.
  void End() {
    own_ended_ = true;
    Outcome& own = verdict_.outcome;
    for (Failure& failure : *own.mutable_failures()) {
      failure.set_side(given_.role);
      for (const Failure& known : own.departures()) {
        if (known.call() == failure.call() && known.actual() == failure.actual()) {
          failure.set_departure(known.departure());
        }
      }
    }
    for (Outcome::Measurement& one : *own.mutable_measurements()) one.set_side(given_.role);
    if (const std::string log = given_.subject.Log(); !log.empty()) own.add_log(log);
    if (!in_step()) return;
    Message message;
    *message.mutable_outcome() = own;
    message.set_ended(true);
    TellPeer(message);
  }

  // The client's outcome, after the server's.
  void Join(Outcome& client) {
    Outcome& all = verdict_.outcome;
    const bool both_came_through = all.failures().empty() && client.failures().empty() &&
                                   all.skipped().empty() && client.skipped().empty();
    if (both_came_through && !std::ranges::equal(all.cases(), client.cases())) {
      all.add_failures()->set_detail("the peers define different cases; give both the same --set");
    }
    client.clear_cases();
    all.MergeFrom(client);
  }

  const Supervision& given_;
  Channel* peer_;
  const absl::Time deadline_;
  Verdict verdict_;
  uint64_t outcome_bytes_ = 0;
  bool own_ended_ = false;
  std::optional<Outcome> other_;
};

}  // namespace

void CatchInterrupts(std::initializer_list<int> signals) {
  // Without SA_RESTART, so that the prompt's read ends.
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  for (const int number : signals) sigaction(number, &action, nullptr);
}

Verdict Supervise(const Supervision& supervision) { return Supervisor(supervision).Run(); }

}  // namespace encke::fabric
