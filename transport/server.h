// The server side of the data path: it serves a store's buffers to Peers, on threads of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "encke/v1/transport.pb.h"
#include "transport/store.h"

namespace encke::transport {

struct ServerOptions {
  // Counts Peers, not links. At the limit, a new Peer evicts the longest idle one, or is refused.
  size_t max_connections = 256;
  // How long one chunk or one request may take to arrive.
  absl::Duration timeout = absl::Seconds(30);
  // If set, TCP and RDMA are encrypted, and each request needs a grant sealed with this secret.
  std::string secret;
  // If set, it may refuse a request even though the grant is valid.
  TransferAuthorizer authorizer;
  bool no_rdma = false;
  // Other Unix users on this host may use shared memory. They are passed the store's descriptors,
  // so this is not for a store that takes their buffers into files on disk.
  bool shares_with_other_users = false;
  // While this returns true, RDMA is not encrypted for callers that also trust the fabric. It is
  // called from many threads at once, for each link and each transfer.
  std::function<bool()> trusts_fabric;
  // Caps one user's concurrent transfers with metered grants, so that others can still connect.
  Limit user_transfers = Limits().user_transfers;
};

class Server {
 public:
  // Listens on a local socket, and on a free TCP port at each of `ips`, plus one for RDMA if that
  // address is on an RDMA device. A wildcard gives an empty host. `store` outlives the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Store& store,
                                                       const std::vector<std::string>& ips,
                                                       const ServerOptions& options = {});
  // Ends transfers in progress.
  ~Server();

  // Includes the secret, so pass it only to brokers.
  const v1::Endpoint& endpoint() const { return endpoint_; }

 private:
  class Acceptor;

  Server(v1::Endpoint endpoint, std::unique_ptr<Acceptor> acceptor);

  v1::Endpoint endpoint_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace encke::transport
