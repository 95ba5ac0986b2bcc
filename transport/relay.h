// A broker's relay, which joins callers to nodes that they cannot reach. It only copies bytes: TLS
// and grants are between the two ends.
//
// A node keeps a connection to the relay, on which it has said a `hello` with the id of the
// broker's store and a secret of its own. Its route is the secret's hash. For each caller that
// wants this route, the relay sends a `hello` with a call's id, and the node answers on a new
// connection.
#pragma once

#include <memory>
#include <string>

#include "encke/v1/transport.pb.h"
#include "transport/port_router.h"
#include "transport/rails/tls.h"

namespace encke::transport {

std::string RouteOf(const std::string& secret);

class Relay {
 public:
  // Serves on `ports`, and passes those who want the broker's own `store` to `store_ports`. `tls`
  // is the store's. Both routers outlive the relay.
  static absl::StatusOr<std::unique_ptr<Relay>> Start(PortRouter& ports, const v1::Endpoint& store,
                                                      TlsContextPtr tls, PortRouter& store_ports);
  virtual ~Relay() = default;
};

}  // namespace encke::transport
