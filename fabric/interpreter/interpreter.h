// Lua, with the commands and what scripts need around them.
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

// What a script has of the world beyond its process.
class Outside {
 public:
  virtual ~Outside() = default;

  // Part of the outcome, which counts even if the process dies next.
  virtual void Tell(const Outcome& part) = 0;
  // The call that is under way, in case it never returns. Null once it has.
  virtual void Note(const Failure* call) = 0;
  // Gives the peer a value, and takes the one that it gives at its meeting of the same label.
  virtual absl::StatusOr<std::string> AddDevice(const std::string& label,
                                                const std::string& value) = 0;
};

inline constexpr char kNeedsPeer[] =
    "needs a peer: give --listen on one host and --connect on the other, or give run --both";

struct Seat {
  // "server" or "client". Empty without a peer.
  std::string role;
  // This end's on the way to the peer.
  std::string address;
};

// The error names the line.
absl::Status CheckSyntax(const Script& script);

// These two are for a process of their own, which must end soon after: they free nothing.
// This runs the script's top level, and then one of its cases if a number is given.
Outcome RunScript(const Script& script, std::optional<int> number, const Options& options,
                  const Seat& seat, Outside& outside);
// This gives a function that evaluates lines, in one state.
std::function<Outcome(const std::string& line)> OpenPrompt(const Options& options, const Seat& seat,
                                                           Outside& outside);

}  // namespace encke::fabric
