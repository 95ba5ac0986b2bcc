#include "transport/paths.h"

#include "base/status.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_ports.h"

namespace encke::transport {
namespace {

std::vector<Interface> InterfacesOf(const std::vector<std::string>& ips) {
  std::vector<Interface> interfaces;
  for (const std::string& ip : ips) {
    const absl::StatusOr<std::vector<SocketAddress>> addresses = Resolve(ip, 0);
    if (!addresses.ok()) continue;
    if (const auto interface = InterfaceWith(addresses->front())) interfaces.push_back(*interface);
  }
  return interfaces;
}

// Routing would send all rails of a subnet through one NIC, so assign its NICs round-robin.
std::optional<SocketAddress> SourceFor(const SocketAddress& to, size_t rail_index,
                                       const std::vector<Interface>& interfaces) {
  std::vector<SocketAddress> in_subnet;
  for (const Interface& interface : interfaces) {
    if (interface.Reaches(to)) in_subnet.push_back(interface.address);
  }
  if (in_subnet.empty()) return std::nullopt;
  return in_subnet[rail_index % in_subnet.size()];
}

void AddPaths(Transport transport, const google::protobuf::RepeatedPtrField<std::string>& addresses,
              const PeerOptions& options, const std::vector<Interface>& interfaces,
              const TlsContextPtr& tls, std::vector<Path>& paths) {
  std::vector<Path> added;
  for (const std::string& address : addresses) {
    const absl::StatusOr<std::vector<SocketAddress>> resolved =
        Resolve(address, options.default_host);
    if (!resolved.ok()) {
      added.push_back({transport, address, [failure = resolved.status()] { return failure; }});
      continue;
    }
    for (const SocketAddress& to : *resolved) {
      const std::optional<SocketAddress> from = SourceFor(to, added.size(), interfaces);
      const auto dial = [=, mtu = options.max_rdma_mtu, trusts = options.trusts_fabric] {
        return transport == v1::Traffic::RDMA ? DialRdma(to, from, tls, mtu, trusts)
                                              : DialTcp(to, from, tls);
      };
      added.push_back({transport, to.host(), dial, from ? from->host() : ""});
    }
  }
  added.resize(std::min(added.size(), kMaxPaths / 2));
  paths.insert(paths.end(), added.begin(), added.end());
}

absl::Status CheckRdma(const v1::Endpoint& endpoint, const PeerOptions& options) {
  if (options.no_rdma) {
    return absl::FailedPreconditionError("RDMA is required, and --no-rdma forbids it here");
  }
  if (!HostHasRdma()) {
    return absl::FailedPreconditionError(
        "RDMA is required, and this host has no RDMA device; add one (see `rdma link`), or allow "
        "other rails");
  }
  if (!endpoint.rdma_addresses().empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "RDMA is required, and none of the node's addresses is on an RDMA device; give it one with "
      "--data-listen and no --no-rdma, or allow other rails");
}

}  // namespace

Path SharedMemoryPath(const v1::Endpoint& endpoint) {
  return {v1::Traffic::SHM, "", [endpoint] { return DialSharedMemory(endpoint); }};
}

absl::StatusOr<std::vector<Path>> NetworkPaths(const v1::Endpoint& endpoint,
                                               const PeerOptions& options) {
  const absl::Status rdma = CheckRdma(endpoint, options);
  if (options.rdma_only) ENCKE_TRY(rdma);
  if (endpoint.addresses().empty()) {
    return absl::UnavailableError("cannot reach the node (it has no TCP address)");
  }
  const std::vector<Interface> interfaces = InterfacesOf(options.local_ips);
  TlsContextPtr tls;
  if (!endpoint.certificate_hash().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForCaller(endpoint.certificate_hash()));
  }
  std::vector<Path> paths;
  if (rdma.ok() && !options.tcp_only) {
    AddPaths(v1::Traffic::RDMA, endpoint.rdma_addresses(), options, interfaces, tls, paths);
  }
  AddPaths(v1::Traffic::TCP, endpoint.addresses(), options, interfaces, tls, paths);
  return paths;
}

}  // namespace encke::transport
