// The connection between two testers. It carries values and outcomes, never code.
#pragma once

#include <optional>

#include "base/channel.h"
#include "fabric/interpreter/interpreter.h"

namespace encke::fabric {

struct PeerLink {
  // Unset without --listen, --connect or --both.
  std::optional<Channel> channel;
  Side side;
  // True in the child that --both forks to play the client. The child prints nothing.
  bool is_forked = false;

  Channel* get() { return channel ? &*channel : nullptr; }
};

// Waits up to --case-timeout for the peer. It fails unless both peers give the same `workload`.
absl::StatusOr<PeerLink> JoinPeer(const Options& options, const std::string& workload);

}  // namespace encke::fabric
