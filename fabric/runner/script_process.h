// The child process that runs a script, so that a provider's crash or hang fails only one case.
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

// How long sending a message may take, or receiving one that has begun to arrive.
inline constexpr absl::Duration kMessageTimeout = absl::Seconds(30);

// The child's end of the channel to its supervisor.
class SupervisorClient final : public ScriptHost {
 public:
  SupervisorClient(Channel channel, std::span<char> current_call, absl::Duration timeout)
      : channel_(std::move(channel)), current_call_(current_call), timeout_(timeout) {}

  void Report(const Outcome& part) override;
  void SetCurrentCall(const Failure* call) override;
  absl::StatusOr<std::string> Rendezvous(const std::string& label,
                                         const std::string& value) override;

  void End(const Outcome& outcome);
  // Waits for the next line from the prompt. Exits the process if the supervisor has gone.
  std::string NextLine();

 private:
  absl::StatusOr<Message> Receive(absl::Time deadline);

  Channel channel_;
  const std::span<char> current_call_;
  const absl::Duration timeout_;
  // The peer's rendezvous messages that have arrived before the script asked for them.
  std::deque<Message> peer_messages_;
  bool peer_ended_ = false;
};

// The parent's handle on the child. Destroying it kills the child, which frees the API's objects.
class ScriptProcess {
 public:
  // Forks, so the caller must have no other thread. After `body` the child waits to be killed. With
  // `keep_log`, what the child writes to standard output and error is kept for Log.
  static absl::StatusOr<std::unique_ptr<ScriptProcess>> Start(
      const std::function<void(SupervisorClient&)>& body, absl::Duration timeout, bool keep_log);
  ~ScriptProcess();

  Channel& channel() { return channel_; }
  // Call this once the channel has closed. It reaps the child, and says how and where it died.
  Failure DescribeExit();
  // Kills the child. Returns a failure of its current call, with `what` as the actual outcome.
  Failure Stop(const std::string& what);
  std::string Log() const;

 private:
  ScriptProcess(Channel channel, Mapping current_call, Fd log)
      : channel_(std::move(channel)),
        current_call_(std::move(current_call)),
        log_(std::move(log)) {}

  std::optional<siginfo_t> Kill();
  Failure LastCall(const std::string& actual) const;

  Channel channel_;
  // Memory shared with the child, which holds a length and then a serialised Failure.
  const Mapping current_call_;
  const Fd log_;
  pid_t pid_ = 0;
  Fd ended_;
};

}  // namespace encke::fabric
