// How to listen and dial on each rail: shared memory, TCP and RDMA. Private to transport/.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/status.h"
#include "transport/engine/link.h"
#include "transport/engine/poller.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {

// A listening socket that turns each accepted connection into the node's end of a link.
class Listener {
 public:
  // May return null to refuse the connection.
  using LinkMaker = std::function<std::unique_ptr<Link>(Fd socket, const sockaddr& from)>;

  Listener(Fd socket, std::string address, LinkMaker make_link)
      : socket_(std::move(socket)), address_(std::move(address)), maker_(std::move(make_link)) {}

  // The address as it appears in an Endpoint.
  const std::string& address() const { return address_; }
  void Watch(Poller& poller) { poller.Watch(socket_.get(), POLLIN, readable_); }

  // Returns null if no connection is waiting, or if the connection was refused.
  absl::StatusOr<std::unique_ptr<Link>> Accept() {
    if (!std::exchange(readable_, false)) return nullptr;
    sockaddr_storage from{};
    ENCKE_ASSIGN(Fd socket, AcceptSocket(socket_.get(), &from));
    return socket ? maker_(std::move(socket), reinterpret_cast<sockaddr&>(from)) : nullptr;
  }

 private:
  Fd socket_;
  std::string address_;
  LinkMaker maker_;
  bool readable_ = false;
};

// The node's `local_socket` carries the frames.
absl::StatusOr<Listener> ListenForSharedMemory(const v1::Endpoint& node);
absl::StatusOr<std::unique_ptr<Link>> DialSharedMemory(const v1::Endpoint& node);

// Listens on a free TCP port. Both the TCP rail and the RDMA rail accept their links this way.
absl::StatusOr<Listener> ListenOnTcpPort(const SocketAddress& at, Listener::LinkMaker make_link);

// `socket` is already connected.
std::unique_ptr<Link> TcpLinkOn(Fd socket, std::string address, const TlsContextPtr& tls);
absl::StatusOr<Listener> ListenForTcp(const SocketAddress& at, const TlsContextPtr& tls);
// Without `from`, the routing table chooses the local address.
absl::StatusOr<std::unique_ptr<Link>> DialTcp(const SocketAddress& to,
                                              const std::optional<SocketAddress>& from,
                                              const TlsContextPtr& tls);

// See ServerOptions::trusts_fabric.
using FabricTrust = std::function<bool()>;
// Returns nullopt if `at` is not on an RDMA device.
absl::StatusOr<std::optional<Listener>> ListenForRdma(const SocketAddress& at,
                                                      const TlsContextPtr& tls, FabricTrust trust);
absl::StatusOr<std::unique_ptr<Link>> DialRdma(const SocketAddress& to,
                                               const std::optional<SocketAddress>& from,
                                               const TlsContextPtr& tls, uint32_t max_mtu,
                                               bool trusts_fabric);

}  // namespace encke::transport
