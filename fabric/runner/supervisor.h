// Sees a subject through one case or one line, and carries its messages to and from the peer.
#pragma once

#include <csignal>

#include "fabric/runner/script_process.h"

namespace encke::fabric {

// Set by the signals that CatchInterrupts names. It stops the subject.
inline volatile std::sig_atomic_t interrupted = 0;
void CatchInterrupts(std::initializer_list<int> signals);

struct Supervision {
  Subject& subject;
  // Null if there is none.
  Channel* peer;
  // Marks this end's failures and measurements.
  std::string role;
  absl::Duration limit;
  // Then the peer goes its own way.
  bool at_prompt = false;
  // If set, it takes what the script prints, as it comes.
  std::function<void(const std::string&)> on_output;
};

struct Verdict {
  // In a run, the server's and then the client's.
  Outcome outcome;
  // The subject can take no more lines.
  bool subject_gone = false;
  // An error once the link to the peer is of no more use.
  absl::Status peer_link;
};

Verdict Supervise(const Supervision& supervision);

}  // namespace encke::fabric
