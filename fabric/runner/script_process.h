// The process in which a script's calls are made, so that a provider can crash or hang only that.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <deque>
#include <functional>
#include <memory>

#include "base/channel.h"
#include "base/mapping.h"
#include "fabric/interpreter/interpreter.h"

namespace encke::fabric {

// For a message to go, or to come once it has begun to.
inline constexpr absl::Duration kMessageTimeout = absl::Seconds(30);

// The process's own view.
class SubjectSide final : public Outside {
 public:
  SubjectSide(Channel channel, std::span<char> note, absl::Duration timeout)
      : channel_(std::move(channel)), note_(note), timeout_(timeout) {}

  void Tell(const Outcome& part) override;
  void Note(const Failure* call) override;
  absl::StatusOr<std::string> AddDevice(const std::string& label,
                                        const std::string& value) override;

  void End(const Outcome& outcome);
  // Waits for as long as the supervisor lives.
  std::string NextLine();

 private:
  absl::StatusOr<Message> Receive(absl::Time deadline);

  Channel channel_;
  const std::span<char> note_;
  const absl::Duration timeout_;
  // What the peer has sent, and no meeting has taken.
  std::deque<Message> early_;
  bool peer_ended_ = false;
};

// The supervisor's view. Destruction kills the process, which frees all that it has made.
class Subject {
 public:
  // Forks, so the caller must have no other thread. After `body` the process waits to be killed.
  // With `keep_log`, what it writes to standard output and error goes into the outcome.
  static absl::StatusOr<std::unique_ptr<Subject>> Start(
      const std::function<void(SubjectSide&)>& body, absl::Duration timeout, bool keep_log);
  ~Subject();

  Channel& channel() { return channel_; }
  // For one whose channel has closed.
  Failure Obituary();
  // Kills it. `what` it was found to be doing is the failure's actual.
  Failure Stop(const std::string& what);
  std::string Log() const;

 private:
  Subject(Channel channel, Mapping note, Fd log)
      : channel_(std::move(channel)), note_(std::move(note)), log_(std::move(log)) {}

  std::optional<siginfo_t> Kill();
  Failure LastCall(const std::string& actual) const;

  Channel channel_;
  // A length, and a Failure.
  const Mapping note_;
  const Fd log_;
  pid_t pid_ = 0;
  Fd handle_;
};

}  // namespace encke::fabric
