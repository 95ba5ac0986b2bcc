#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "rpc/loop.h"
#include "rpc/stream.h"

namespace encke::rpc {

// Called for each new call.
using Acceptor = std::function<Stream::Handlers(std::shared_ptr<Stream>)>;
// By the method's full name: encke.v1.Broker.Submit.
using Methods = std::map<std::string, Acceptor>;

// A gRPC server, with reflection and health checks.
class Server {
 public:
  // A Unix socket is open to its owner only. An address in use is an error, a stale socket is not.
  // With `tls`, its TCP ports speak nothing else.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Loop& loop,
                                                       const std::vector<Address>& addresses,
                                                       Methods methods, const Tls* tls = nullptr);
  // Cancels the calls in progress, without calling their handlers again.
  ~Server();

  // With the ports that were chosen for port 0.
  const std::vector<Address>& addresses() const { return addresses_; }

 private:
  class Listener;

  explicit Server(std::shared_ptr<Listener> listener);

  std::shared_ptr<Listener> listener_;
  std::vector<Address> addresses_;
};

}  // namespace encke::rpc
