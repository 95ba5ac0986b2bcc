#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "rpc/address.h"
#include "rpc/channel_options.h"
#include "rpc/loop.h"
#include "rpc/stream.h"

namespace encke::rpc {

// Called for each new call, and returns that call's handlers.
using Acceptor = std::function<Stream::Handlers(std::shared_ptr<Stream>)>;
// By the method's full name: encke.v1.Broker.Submit.
using Methods = std::map<std::string, Acceptor>;

// A gRPC server, with reflection and health checks.
class Server {
 public:
  // A Unix socket is open to its owner only. One in use is an error, but a stale one is replaced.
  // The caller listens at the TCP addresses, and passes their connections to Adopt.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Loop& loop,
                                                       const std::vector<Address>& addresses,
                                                       Methods methods, const Tls* tls = nullptr);
  // Cancels the calls in progress, without calling their handlers again.
  ~Server();

  // Serves a TCP connection, with `tls` if Start had that. Safe from any thread.
  void Adopt(const Fd& socket);

 private:
  class Listener;

  explicit Server(std::shared_ptr<Listener> listener);

  std::shared_ptr<Listener> listener_;
};

}  // namespace encke::rpc
