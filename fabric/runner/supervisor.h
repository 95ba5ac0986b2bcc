// Watches a script's process for one case or prompt line, and relays its messages with the peer.
#pragma once

#include <csignal>

#include "fabric/runner/script_process.h"

namespace encke::fabric {

// Set by the signals given to CatchInterrupts. The supervisor then kills the script's process.
inline volatile std::sig_atomic_t interrupted = 0;
void CatchInterrupts(std::initializer_list<int> signals);

struct SupervisorOptions {
  ScriptProcess& process;
  // Null in a run without a peer.
  Channel* peer;
  // Recorded as the `side` of this end's failures and measurements.
  std::string role;
  absl::Duration limit;
  // At the prompt the peers are not in lockstep: neither waits for the other's outcome.
  bool at_prompt = false;
  // If set, this gets what the script prints as it arrives, and the outcome does not.
  std::function<void(const std::string&)> on_output;
};

struct CaseOutcome {
  // In a run with a peer, the server's outcome merged with the client's, in that order.
  Outcome outcome;
  // The script's process has died or was killed, so it can take no more lines.
  bool process_ended = false;
  // An error if the link to the peer has been lost.
  absl::Status peer_link;
};

CaseOutcome Supervise(const SupervisorOptions& options);

}  // namespace encke::fabric
