// The two ends of a context's connection, up to its hello: the worker's listener, and the client's
// dialer.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "encke/v1/commands.pb.h"
#include "transport/frame_socket.h"
#include "transport/peer.h"
#include "transport/server.h"

namespace encke::transport {

class CommandListener {
 public:
  struct Handlers {
    // Returns whether it has taken the socket. If not, it is offered again after each Retry, for a
    // few seconds, since the client may learn of its reservation before the worker does.
    std::function<bool(const v1::CommandHello&, std::unique_ptr<FrameSocket>&)> on_hello;
    // Called about once a second.
    std::function<void()> on_tick;
  };
  // Listens on a local socket, and on the ports of `server`, which outlives the listener. The
  // handlers run on the listener's own thread.
  static absl::StatusOr<std::unique_ptr<CommandListener>> Start(Server& server, Handlers handlers);
  virtual ~CommandListener() = default;

  // For Endpoint.command_socket.
  virtual const std::string& local_socket() const = 0;
  // Safe from any thread.
  virtual void Retry() = 0;
};

struct CommandConnection {
  std::unique_ptr<FrameSocket> socket;
  // The worker's answer to the hello.
  v1::Completion welcome;
};
// Uses the local socket if the worker is on this host, and otherwise the first address that works,
// or else a relay.
absl::StatusOr<CommandConnection> DialCommands(const v1::Endpoint& worker,
                                               const std::string& ticket,
                                               const PeerOptions& options,
                                               const std::stop_token& stop);

}  // namespace encke::transport
