// The serving side of the data path.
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
  // Of Peers, however many rails each uses. Beyond this, a new one takes the place of the longest
  // idle one, or else is refused.
  size_t max_connections = 256;
  // How long one chunk or one request may take to come.
  absl::Duration timeout = absl::Seconds(30);
  // If set, TCP and RDMA are encrypted, and each request needs a grant with the seal of this
  // secret.
  std::string secret;
  // If set, it may refuse a request whose grant is good.
  TransferAuthorizer authorizer;
  bool no_rdma = false;
  // While it gives true, RDMA is not encrypted for the callers that trust the fabric too. It is
  // called from many threads at once, for each link and each transfer.
  std::function<bool()> trusts_fabric;
  // For the transfers under way with one user's metered grants, so that others find a connection.
  Limit user_transfers = Limits().user_transfers;
};

// Serves a store's buffers to Peers, on threads of its own.
class Server {
 public:
  // Listens on a local socket, and at each of `ips` on a free TCP port, and on an RDMA port if it
  // is on such a device. For a wildcard address the endpoint's host is empty. `store` outlives it.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Store& store,
                                                       const std::vector<std::string>& ips,
                                                       const ServerOptions& options = {});
  // Ends transfers in progress.
  ~Server();

  // With the secret.
  const v1::Endpoint& endpoint() const { return endpoint_; }

 private:
  class Acceptor;

  Server(v1::Endpoint endpoint, std::unique_ptr<Acceptor> acceptor);

  v1::Endpoint endpoint_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace encke::transport
