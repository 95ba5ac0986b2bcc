// The server side of the data path: it serves a store's buffers to Peers, on threads of its own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "encke/v1/transport.pb.h"
#include "transport/block_checksum_cache.h"
#include "transport/store.h"

namespace encke::transport {

class PortRouter;
class SocketAddress;
class TlsContext;

// Where a node takes TCP connections.
struct Listening {
  std::vector<std::string> ips;
  // For all of them. If 0, each gets a free one.
  int port = 0;
  // HOST or HOST:PORT, which callers are told in place of the TCP addresses.
  std::vector<std::string> advertised;
  // What callers are told in place of a wildcard. If empty, the host at which they reach the
  // broker.
  std::string wildcard_host;
};

// How an operator marks RDMA packets for the switches. If unset, the route decides.
struct RdmaMarking {
  std::optional<uint8_t> traffic_class;
  std::optional<uint8_t> service_level;
};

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
  RdmaMarking marking;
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
  // Listens on a local socket, and at each address on one TCP port, which also sets up RDMA if the
  // address is on an RDMA device. `store` outlives the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Store& store, const Listening& listening,
                                                       const ServerOptions& options = {});
  // Ends transfers in progress.
  ~Server();

  // Includes the secret, so pass it only to brokers.
  const v1::Endpoint& endpoint() const { return endpoint_; }
  // Replaces the TCP addresses, and so changes the endpoint.
  absl::Status Listen(const Listening& listening);

  // For other services on the same ports, and for a relay.
  PortRouter& ports() { return *ports_; }
  const std::shared_ptr<const TlsContext>& tls() const { return tls_; }
  // Its hash is the endpoint's route.
  const std::string& relay_secret() const { return relay_secret_; }

 private:
  class Acceptor;

  Server();
  absl::Status ListenAt(const std::string& ip, const Listening& listening);
  void AddRdmaAddresses(const SocketAddress& bound, const std::string& address);
  void LogIdleRdmaPorts() const;

  const std::shared_ptr<BlockChecksumCache> checksums_ = BlockChecksumCache::Hold();
  v1::Endpoint endpoint_;
  std::shared_ptr<const TlsContext> tls_;
  const std::string relay_secret_;
  bool offers_rdma_ = false;
  // The ports close before the sessions end, so that a caller that redials finds the node gone.
  std::unique_ptr<Acceptor> acceptor_;
  std::unique_ptr<PortRouter> ports_;
};

}  // namespace encke::transport
