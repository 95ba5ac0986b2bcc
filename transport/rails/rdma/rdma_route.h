// Resolves two IP addresses to the RDMA path between them, with librdmacm. Private to this folder.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "encke/v1/transport.pb.h"
#include "transport/rails/rdma/rdma_device.h"
#include "transport/rails/sockets.h"

namespace encke::transport {

// What a queue pair must know to reach its other end.
struct RdmaPath {
  std::shared_ptr<RdmaDevice> device;
  ibv_ah_attr address{};
  ibv_mtu mtu{};
  uint16_t partition_index = 0;
};

// The address vector for a path record, from this port.
ibv_ah_attr AddressOf(const ibv_sa_path_rec& record, const ibv_port_attr& port);
// Adds what the other end needs, and what the node's operator has chosen.
ibv_ah_attr AgreedAddress(ibv_ah_attr own, const v1::DataFrame::Offer& other,
                          const v1::DataFrame::Offer& nodes);

// One asynchronous lookup. Each link makes its own, since GID indexes change when a port flaps.
class RdmaRoute {
 public:
  static absl::StatusOr<RdmaRoute> Begin(const SocketAddress& from, const SocketAddress& to);

  void Watch(Poller& poller) { poller.Watch(channel_->fd, POLLIN, has_event_); }
  // Returns nullopt while the lookup is in progress.
  absl::StatusOr<std::optional<RdmaPath>> Advance();
  // The port that has this address, as "mlx5_0" or "mlx4_0/2". Empty if it is on none.
  static absl::StatusOr<std::string> PortWith(const SocketAddress& at);

 private:
  static absl::StatusOr<RdmaRoute> Create();
  absl::StatusOr<RdmaPath> ResolvedPath() const;

  UniqueHandle<rdma_event_channel, rdma_destroy_event_channel> channel_;
  UniqueHandle<rdma_cm_id, rdma_destroy_id> id_;
  bool has_event_ = false;
};

}  // namespace encke::transport
