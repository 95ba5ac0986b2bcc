#include "transport/rails/rdma/rdma_ports.h"

#include <netinet/in.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "transport/rails/rdma/rdma_route.h"

namespace encke::transport {
namespace {

// On Ethernet each IP address has a GID, beside the link-local one that a port always has.
bool HasAddress(ibv_context* context, uint8_t port) {
  return std::ranges::any_of(GidsOf(context), [port](const ibv_gid_entry& entry) {
    return entry.port_num == port &&
           !IN6_IS_ADDR_LINKLOCAL(reinterpret_cast<const in6_addr*>(entry.gid.raw));
  });
}

void SurveyPorts(ibv_device* device, std::vector<std::string>& faults) {
  const std::string name = ibv_get_device_name(device);
  if (device->transport_type != IBV_TRANSPORT_IB) {
    faults.push_back(name + " is neither InfiniBand nor RoCE");
    return;
  }
  const UniqueHandle<ibv_context, ibv_close_device> context(ibv_open_device(device));
  ibv_device_attr limits{};
  if (!context || ibv_query_device(context.get(), &limits) != 0) {
    faults.emplace_back(SystemError(name, " cannot be opened").message());
    return;
  }
  for (int port = 1; port <= limits.phys_port_cnt; ++port) {
    const std::string label = PortName(device, port);
    ibv_port_attr attributes{};
    if (ibv_query_port(context.get(), port, &attributes) != 0 ||
        attributes.state != IBV_PORT_ACTIVE) {
      faults.push_back(label + " is down");
    } else if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
      if (!HasAddress(context.get(), port)) faults.push_back(label + " has no IP address");
    } else if (std::ranges::count(RdmaInterfaces(), label, &RdmaInterface::port) == 0) {
      faults.push_back(label +
                       " has no IP address: InfiniBand needs IPoIB, from the module ib_ipoib");
    }
  }
}

}  // namespace

bool HostHasRdma() {
  std::error_code error;
  return !std::filesystem::is_empty("/sys/class/infiniband", error) && !error;
}

std::vector<std::string> UnusableRdmaPorts() {
  int count = 0;
  const UniqueHandle<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  if (!devices || count == 0) {
    return {"libibverbs finds no device; it needs ibverbs-providers and /dev/infiniband"};
  }
  std::vector<std::string> faults;
  for (ibv_device* device : std::span(devices.get(), count)) SurveyPorts(device, faults);
  return faults;
}

absl::Status WithUnusablePorts(const absl::Status& failure) {
  const std::vector<std::string> faults = UnusableRdmaPorts();
  if (faults.empty()) return failure;
  return {failure.code(), absl::StrCat(failure.message(), ", and ", absl::StrJoin(faults, ", "))};
}

bool RdmaInterface::Has(const std::string& host) const {
  const auto resolved = Resolve(host, 0);
  const std::optional<Interface> found =
      resolved.ok() ? InterfaceWith(resolved->front()) : std::nullopt;
  return found && found->name == interface.name;
}

std::vector<RdmaInterface> RdmaInterfaces() {
  if (!HostHasRdma()) return {};
  std::vector<RdmaInterface> found;
  for (const Interface& one : ListInterfaces()) {
    const auto is_it = [&](const RdmaInterface& known) { return known.interface.name == one.name; };
    if (!one.is_up || one.address.is_loopback() || std::ranges::any_of(found, is_it)) continue;
    const std::string port = RdmaRoute::PortWith(one.address).value_or("");
    if (!port.empty()) found.push_back({one, port});
  }
  return found;
}

absl::StatusOr<bool> MayBeOnRdmaDevice(const SocketAddress& at) {
  ENCKE_ASSIGN(const std::string port, RdmaRoute::PortWith(at));
  const std::optional<Interface> interface = InterfaceWith(at);
  return !port.empty() || (interface && !interface->is_up);
}

}  // namespace encke::transport
