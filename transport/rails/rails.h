// How to dial a link on each rail, and to make the node's end of one. Private to transport/.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/status.h"
#include "transport/engine/link.h"
#include "transport/engine/poller.h"
#include "transport/rails/preamble.h"
#include "transport/rails/sockets.h"
#include "transport/rails/tls.h"

namespace encke::transport {

// The node's `local_socket` carries the frames.
std::unique_ptr<Link> SharedMemoryLinkOn(Fd socket);
absl::StatusOr<std::unique_ptr<Link>> DialSharedMemory(const v1::Endpoint& node);

std::unique_ptr<Link> TcpLinkOn(Fd socket, std::string address, const TlsContextPtr& tls,
                                Transport transport = v1::Traffic::TCP);
// Without `from`, the routing table chooses the local address.
absl::StatusOr<std::unique_ptr<Link>> DialTcp(const SocketAddress& to,
                                              const std::optional<SocketAddress>& from,
                                              const TlsContextPtr& tls);
absl::StatusOr<std::unique_ptr<Link>> DialRelay(const SocketAddress& relay,
                                                const std::string& route, const TlsContextPtr& tls);

// What all of a node's RDMA links share. They are set up on one thread.
struct RdmaService {
  TlsContextPtr tls;
  // As in ServerOptions.
  std::function<bool()> trusts_fabric;
  std::optional<uint8_t> traffic_class;
  std::optional<uint8_t> service_level;
  absl::Status last_refusal;
};
std::unique_ptr<Link> RdmaLinkOn(Fd socket, const SocketAddress& caller,
                                 std::shared_ptr<RdmaService> service);
absl::StatusOr<std::unique_ptr<Link>> DialRdma(const SocketAddress& to,
                                               const std::optional<SocketAddress>& from,
                                               const TlsContextPtr& tls, uint32_t max_mtu,
                                               bool trusts_fabric);

}  // namespace encke::transport
