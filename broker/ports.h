// A broker's addresses. Each TCP port carries gRPC, the relay, and through that the broker's store,
// so that no other port need be open.
#pragma once

#include <memory>
#include <vector>

#include "rpc/server.h"
#include "transport/relay.h"
#include "transport/server.h"

namespace encke::broker {

// The host to bind. As in gRPC, 0.0.0.0 stands for both IPv4 and IPv6.
std::string HostToBind(const std::string& host);

class Ports {
 public:
  // Binds the TCP addresses among these. Connections are closed until Serve.
  absl::Status Listen(const std::vector<rpc::Address>& addresses);
  // `store` outlives this.
  absl::Status Serve(rpc::Loop& loop, rpc::Methods methods, const rpc::Tls* tls,
                     transport::Server& store);

  // Any port 0 is replaced by the port that was chosen.
  const std::vector<rpc::Address>& addresses() const { return addresses_; }
  // The first TCP address, in the form of an Endpoint's. Empty if there is none.
  const std::string& relay_address() const { return relay_address_; }

 private:
  absl::Status ListenOnTcp(rpc::Address& address);

  std::vector<rpc::Address> addresses_;
  std::string relay_address_;
  // In this order, so that no connection is handed to what has gone.
  std::unique_ptr<rpc::Server> server_;
  std::unique_ptr<transport::PortRouter> router_;
  std::unique_ptr<transport::Relay> relay_;
};

}  // namespace encke::broker
