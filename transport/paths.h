// Lists the paths by which this host can reach a node. Private to transport/.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "transport/engine/dialer.h"
#include "transport/peer.h"

namespace encke::transport {

Path SharedMemoryPath(const v1::Endpoint& endpoint);

// RDMA paths if both hosts have RDMA, then TCP paths, which carry frames even with `rdma_only`.
absl::StatusOr<std::vector<Path>> NetworkPaths(const v1::Endpoint& endpoint,
                                               const PeerOptions& options);

}  // namespace encke::transport
