// The connection between two testers. It carries values and outcomes, never code.
#pragma once

#include <optional>

#include "base/channel.h"
#include "fabric/interpreter/interpreter.h"

namespace encke::fabric {

struct PeerLink {
  // Unset without --listen, --connect or --both.
  std::optional<Channel> channel;
  Seat seat;
  // With --both this process has forked, and the copy prints nothing.
  bool is_copy = false;

  Channel* get() { return channel ? &*channel : nullptr; }
};

// Waits for the peer for as long as a case may take. Both must give the same `purpose`.
absl::StatusOr<PeerLink> JoinPeer(const Options& options, const std::string& purpose);

}  // namespace encke::fabric
