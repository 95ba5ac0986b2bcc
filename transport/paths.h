// Lists the paths by which this host can reach a node. Private to transport/.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "transport/engine/dialer.h"
#include "transport/peer.h"
#include "transport/rails/sockets.h"

namespace encke::transport {

Path SharedMemoryPath(const v1::Endpoint& endpoint);

// RDMA paths if both hosts have RDMA, then TCP paths, which carry frames even with `rdma_only`.
absl::StatusOr<std::vector<Path>> NetworkPaths(const v1::Endpoint& endpoint,
                                               const PeerOptions& options);

// The relays through which the node may be reached.
std::vector<SocketAddress> RelaysTo(const v1::Endpoint& node, const PeerOptions& options);

// The options for the pool of the broker that was reached at this address, and has this store.
PeerOptions WithBroker(PeerOptions options, const rpc::Address& reached, const v1::Endpoint& store);

}  // namespace encke::transport
