// Listens on TCP ports, and hands each connection to the service that its preamble names.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "transport/engine/poller.h"
#include "transport/rails/preamble.h"
#include "transport/rails/sockets.h"

namespace encke::transport {

// A connection whose preamble has been read.
struct Arrival {
  Fd socket;
  SocketAddress from;
  Preamble preamble;
  bool relayed = false;
};

// Thread-safe.
class PortRouter {
 public:
  // Runs on the router's thread, and must neither block nor call this router's Serve.
  using Handler = std::function<void(Arrival)>;

  static absl::StatusOr<std::unique_ptr<PortRouter>> Start();
  ~PortRouter();

  // Returns the address with its port, which is a free one if `at` has none.
  absl::StatusOr<SocketAddress> Listen(const SocketAddress& at);
  // The ports are free once this returns.
  void StopListening();
  // Once this returns, the earlier handler no longer runs. Without one, connections are closed.
  void Serve(Preamble::Service service, Handler handler);
  // Takes a connection that a relay has made, as if it had been accepted here.
  void Adopt(Fd socket, const SocketAddress& relay);
  // Calls the handler on this thread.
  void Dispatch(Arrival arrival);

 private:
  struct Pending {
    Arrival arrival;
    absl::Time deadline;
    bool readable = true;
    // Only part of a preamble has come, so the socket would always be readable.
    bool partial = false;
  };
  struct Listening {
    Fd socket;
    bool readable = false;
  };

  explicit PortRouter(EventFd wake) : wake_(std::move(wake)) {}
  void Run(const std::stop_token& stop);
  void Accept(Listening& listening);
  void AddPending(Arrival arrival);
  // Returns whether the connection is still pending.
  bool ReadPreamble(Pending& pending);

  EventFd wake_;
  std::mutex handlers_mutex_;
  std::map<Preamble::Service, Handler> handlers_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Listening>> listeners_;
  std::vector<Arrival> adopted_;
  // These are for the router's thread alone. The oldest connection comes first.
  std::list<Pending> pending_;
  absl::Time paused_until_ = absl::InfinitePast();
  std::jthread thread_;
};

}  // namespace encke::transport
