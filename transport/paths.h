// The ways from this host to a node. Private to this folder.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "transport/engine/dialer.h"
#include "transport/peer.h"

namespace encke::transport {

Path SharedMemoryPath(const v1::Endpoint& endpoint);

// RDMA where both hosts have it, and TCP, which even with `rdma_only` carries frames.
absl::StatusOr<std::vector<Path>> NetworkPaths(const v1::Endpoint& endpoint,
                                               const PeerOptions& options);

}  // namespace encke::transport
