// The two ends of each rail. Private to this folder.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/engine/link.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {

class Listener {
 public:
  virtual ~Listener() = default;

  // What an Endpoint says of it.
  virtual std::string address() const = 0;
  virtual void Watch(Poller& poller) = 0;
  // Null if nobody has come, or if the one who came was turned away.
  virtual absl::StatusOr<std::unique_ptr<Link>> Accept() = 0;
};

// The caller writes or reads the node's own file, and an abstract Unix socket carries the frames.
absl::StatusOr<std::unique_ptr<Listener>> ListenForSharedMemory(const std::string& name);
absl::StatusOr<std::unique_ptr<Link>> DialSharedMemory(const std::string& name);

// What the TCP and RDMA rails' listeners are made of.
using LinkMaker = std::function<std::unique_ptr<Link>(Fd socket, const SocketAddress& from)>;
absl::StatusOr<std::unique_ptr<Listener>> ListenOnTcpPort(const SocketAddress& at,
                                                          LinkMaker make_link);

// On a socket that is connected already.
std::unique_ptr<Link> TcpLinkOn(Fd socket, std::string address, const TlsContextPtr& tls);
// Listeners take a free port. Without `from`, the routing table chooses the local address.
absl::StatusOr<std::unique_ptr<Listener>> ListenForTcp(const SocketAddress& at,
                                                       const TlsContextPtr& tls);
absl::StatusOr<std::unique_ptr<Link>> DialTcp(const SocketAddress& to,
                                              const std::optional<SocketAddress>& from,
                                              const TlsContextPtr& tls);

// As ServerOptions::trusts_fabric.
using FabricTrust = std::function<bool()>;
// The listener is null if `at` is on no RDMA device.
absl::StatusOr<std::unique_ptr<Listener>> ListenForRdma(const SocketAddress& at,
                                                        const TlsContextPtr& tls,
                                                        const FabricTrust& trust);
absl::StatusOr<std::unique_ptr<Link>> DialRdma(const SocketAddress& to,
                                               const std::optional<SocketAddress>& from,
                                               const TlsContextPtr& tls, uint32_t max_mtu,
                                               bool trusts_fabric);

}  // namespace encke::transport
