#include "transport/rails/rdma/rdma_route.h"

#include <endian.h>

#include "base/status.h"

namespace encke::transport {
namespace {

constexpr int kResolveMilliseconds = 2000;

absl::Status NoDeviceReaches(int error) {
  const std::string detail =
      error == ENODEV ? "" : " (" + std::generic_category().message(error) + ")";
  return WithUnusablePorts(
      absl::UnavailableError("no RDMA device of this host reaches it" + detail));
}

}  // namespace

absl::StatusOr<RdmaRoute> RdmaRoute::Create() {
  RdmaRoute route;
  route.channel_.reset(rdma_create_event_channel());
  if (!route.channel_) {
    return SystemError("cannot open /dev/infiniband/rdma_cm (is rdma_ucm loaded?)");
  }
  ENCKE_TRY(MakeNonBlocking(route.channel_->fd));
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(route.channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
    return SystemError("cannot use the RDMA connection manager");
  }
  route.id_.reset(id);
  return route;
}

absl::StatusOr<RdmaRoute> RdmaRoute::Begin(const SocketAddress& from, const SocketAddress& to) {
  ENCKE_ASSIGN(RdmaRoute route, Create());
  if (rdma_resolve_addr(route.id_.get(), from.OnPort(0).get(), to.get(), kResolveMilliseconds) !=
      0) {
    return NoDeviceReaches(errno);
  }
  return route;
}

absl::StatusOr<std::optional<RdmaPath>> RdmaRoute::Advance() {
  if (!std::exchange(has_event_, false)) return std::nullopt;
  for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel_.get(), &event) == 0;) {
    const rdma_cm_event_type type = event->event;
    const int error = event->status < 0 ? -event->status : ENODEV;
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) return ResolvedPath();
    if (type != RDMA_CM_EVENT_ADDR_RESOLVED) return NoDeviceReaches(error);
    if (rdma_resolve_route(id_.get(), kResolveMilliseconds) != 0) return NoDeviceReaches(errno);
  }
  return std::nullopt;
}

absl::StatusOr<RdmaPath> RdmaRoute::ResolvedPath() const {
  // iWARP has no path records.
  if (id_->verbs == nullptr || id_->route.num_paths == 0) return NoDeviceReaches(ENODEV);
  const ibv_sa_path_rec& record = id_->route.path_rec[0];
  RdmaPath path;
  ENCKE_ASSIGN(path.device, RdmaDevice::For(id_->verbs));
  ENCKE_ASSIGN(const ibv_port_attr port, path.device->QueryPort(id_->port_num));
  ENCKE_ASSIGN(const uint8_t gid_index, path.device->IndexOf(record.sgid, id_->port_num));
  path.address = AddressOf(record, port);
  path.address.grh.sgid_index = gid_index;
  path.address.port_num = id_->port_num;
  path.mtu = std::min(static_cast<ibv_mtu>(record.mtu), port.active_mtu);
  path.partition_index = std::max(ibv_get_pkey_index(id_->verbs, id_->port_num, record.pkey), 0);
  return path;
}

absl::StatusOr<std::string> RdmaRoute::PortWith(const SocketAddress& at) {
  ENCKE_ASSIGN(const RdmaRoute probe, Create());
  const rdma_cm_id& id = *probe.id_;
  if (rdma_bind_addr(probe.id_.get(), at.OnPort(0).get()) != 0 || id.verbs == nullptr) return "";
  return PortName(id.verbs->device, id.port_num);
}

ibv_ah_attr AddressOf(const ibv_sa_path_rec& record, const ibv_port_attr& port) {
  // A virtual function on InfiniBand shares its LID, so only the global header tells it apart.
  const bool global = port.link_layer == IBV_LINK_LAYER_ETHERNET || record.hop_limit > 1 ||
                      (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  return {.grh = {.dgid = record.dgid,
                  .flow_label = be32toh(record.flow_label),
                  .hop_limit = std::max<uint8_t>(record.hop_limit, 1),
                  .traffic_class = record.traffic_class},
          .dlid = be16toh(record.dlid),
          .sl = record.sl,
          .is_global = global};
}

ibv_ah_attr AgreedAddress(ibv_ah_attr own, const v1::DataFrame::Offer& other,
                          const v1::DataFrame::Offer& nodes) {
  if (other.needs_grh()) own.is_global = 1;
  if (nodes.has_traffic_class()) own.grh.traffic_class = nodes.traffic_class();
  if (nodes.has_service_level()) own.sl = nodes.service_level();
  return own;
}

}  // namespace encke::transport
