// The Lua interpreter, which gives scripts the commands, and functions such as case() and check().
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "encke/internal/fabric.pb.h"
#include "fabric/core/options.h"

namespace encke::fabric {

using Failure = internal::FabricFailure;
using Outcome = internal::FabricOutcome;
using Message = internal::FabricMessage;

// How a running script communicates with the world outside its process.
class ScriptHost {
 public:
  virtual ~ScriptHost() = default;

  // Sends part of the outcome at once, so that it is kept even if the process then dies.
  virtual void Report(const Outcome& part) = 0;
  // Records the call in progress, for the report if it crashes or hangs. Null clears the record.
  virtual void SetCurrentCall(const Failure* call) = 0;
  // Sends `value` to the peer, waits for it to reach the same `label`, and returns its value.
  virtual absl::StatusOr<std::string> Rendezvous(const std::string& label,
                                                 const std::string& value) = 0;
};

inline constexpr char kNeedsPeer[] =
    "needs a peer: give --listen on one host and --connect on the other, or give run --both";

// Which of the two peers this process is.
struct Side {
  // "server" or "client". Empty without a peer.
  std::string role;
  // The local IP address of the connection to the peer.
  std::string address;
};

// The error includes the line number.
absl::Status CheckSyntax(const Script& script);

// These two free nothing, so they need a process of their own that ends soon afterwards. RunScript
// runs the script's top level, and then the case `number` if one is given.
Outcome RunScript(const Script& script, std::optional<int> number, const Options& options,
                  const Side& side, ScriptHost& host);
// Returns a function that evaluates lines, all in one Lua state.
std::function<Outcome(const std::string& line)> OpenPrompt(const Options& options, const Side& side,
                                                           ScriptHost& host);

}  // namespace encke::fabric
