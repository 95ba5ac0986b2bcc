// Resolves two IP addresses to the RDMA path between them, with librdmacm. Private to this folder.
#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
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

// One asynchronous lookup. Each link makes its own, since GID indexes change when a port flaps.
class RdmaRoute {
 public:
  static absl::StatusOr<RdmaRoute> Begin(const SocketAddress& from, const SocketAddress& to);

  void Watch(Poller& poller) { poller.Watch(channel_->fd, POLLIN, has_event_); }
  // Returns nullopt while the lookup is in progress.
  absl::StatusOr<std::optional<RdmaPath>> Advance();

 private:
  friend absl::StatusOr<bool> MayBeOnRdmaDevice(const SocketAddress& at);

  static absl::StatusOr<RdmaRoute> Create();
  absl::StatusOr<RdmaPath> ResolvedPath() const;

  UniqueHandle<rdma_event_channel, rdma_destroy_event_channel> channel_;
  UniqueHandle<rdma_cm_id, rdma_destroy_id> id_;
  bool has_event_ = false;
};

// Also true for a wildcard and for an interface that is down, where the answer cannot be known.
absl::StatusOr<bool> MayBeOnRdmaDevice(const SocketAddress& at);

}  // namespace encke::transport
