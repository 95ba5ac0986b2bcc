// A node's end of a relay (see relay.h): it waits there for calls, and answers them.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "encke/v1/transport.pb.h"
#include "transport/port_router.h"

namespace encke::transport {

class RelayListener {
 public:
  // Keeps trying `relays` until one is that of `store`. `ports` gets the calls, and outlives this.
  RelayListener(std::vector<SocketAddress> relays, v1::Endpoint store, std::string secret,
                PortRouter& ports);

  const std::string& store_node() const { return store_.node(); }

 private:
  void Run(const std::stop_token& stop);
  absl::Status ListenAt(const SocketAddress& relay, const std::stop_token& stop);

  const std::vector<SocketAddress> relays_;
  const v1::Endpoint store_;
  const std::string secret_;
  PortRouter& ports_;
  std::jthread thread_;
};

}  // namespace encke::transport
