#include "transport/paths.h"

#include <array>
#include <set>

#include "base/status.h"
#include "transport/rails/rails.h"
#include "transport/rails/rdma/rdma_ports.h"

namespace encke::transport {
namespace {

constexpr size_t kMaxRelays = 4;

// An interface that may be the source of a rail.
struct LocalEnd {
  Interface interface;
  bool has_rdma;
};

std::vector<LocalEnd> LocalEnds(const std::vector<std::string>& ips, bool with_rdma) {
  const std::vector<RdmaInterface> ports =
      with_rdma ? RdmaInterfaces() : std::vector<RdmaInterface>();
  std::vector<LocalEnd> ends;
  for (const std::string& ip : ips) {
    const absl::StatusOr<std::vector<SocketAddress>> addresses = Resolve(ip, 0);
    const std::optional<Interface> found =
        addresses.ok() ? InterfaceWith(addresses->front()) : std::nullopt;
    const auto has_it = [&](const RdmaInterface& port) { return port.Has(ip); };
    if (found) ends.push_back({*found, std::ranges::any_of(ports, has_it)});
  }
  if (!ips.empty()) return ends;
  for (const RdmaInterface& port : ports) ends.push_back({port.interface, true});
  return ends;
}

class PathFinder {
 public:
  PathFinder(const v1::Endpoint& node, const PeerOptions& options, bool with_rdma,
             TlsContextPtr tls)
      : node_(node),
        options_(options),
        ends_(LocalEnds(options.local_ips, with_rdma)),
        tls_(std::move(tls)) {}

  void Add(Transport transport, std::vector<Path>& paths) const {
    std::vector<Path> added;
    // How many addresses without RDMA, and with it, have had a path.
    std::array<size_t, 2> counts{};
    for (const std::string& address :
         transport == v1::Traffic::RDMA ? node_.rdma_addresses() : node_.addresses()) {
      const auto resolved = Resolve(address, options_.default_host);
      if (!resolved.ok()) {
        added.push_back({transport, address, [failure = resolved.status()] { return failure; }});
        continue;
      }
      const bool has_rdma = std::ranges::count(node_.rdma_addresses(), address) > 0;
      for (const SocketAddress& to : *resolved) {
        const std::optional<SocketAddress> from = SourceFor(to, has_rdma, counts[has_rdma]++);
        const auto dial = [=, tls = tls_, mtu = options_.max_rdma_mtu,
                           trusts = options_.trusts_fabric] {
          return transport == v1::Traffic::RDMA ? DialRdma(to, from, tls, mtu, trusts)
                                                : DialTcp(to, from, tls);
        };
        added.push_back({transport, to.host(), dial, from ? from->host() : ""});
      }
    }
    added.resize(std::min(added.size(), (kMaxPaths - kMaxRelays) / 2));
    paths.insert(paths.end(), added.begin(), added.end());
  }

 private:
  // Routing would send all rails through one NIC, so they take the NICs in turn: those in the
  // node's subnet, or else those that have routes of their own, as where each NIC has a /31.
  std::optional<SocketAddress> SourceFor(const SocketAddress& to, bool has_rdma,
                                         size_t rail) const {
    std::vector<SocketAddress> sources;
    for (const LocalEnd& end : ends_) {
      if (end.interface.Reaches(to)) sources.push_back(end.interface.address);
    }
    if (sources.empty() && (has_rdma || node_.addresses_size() > 1)) {
      const bool any_rdma = std::ranges::any_of(ends_, &LocalEnd::has_rdma);
      for (const LocalEnd& end : ends_) {
        const bool alike = !any_rdma || end.has_rdma == has_rdma;
        if (alike && LeavesBy(end.interface, to)) sources.push_back(end.interface.address);
      }
    }
    if (sources.empty()) return std::nullopt;
    return sources[rail % sources.size()];
  }

  const v1::Endpoint& node_;
  const PeerOptions& options_;
  const std::vector<LocalEnd> ends_;
  const TlsContextPtr tls_;
};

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
  TlsContextPtr tls;
  if (!endpoint.certificate_hash().empty()) {
    ENCKE_ASSIGN(tls, TlsContext::ForCaller(endpoint.certificate_hash()));
  }
  std::vector<Path> paths;
  const bool with_rdma = rdma.ok() && !options.tcp_only;
  const PathFinder finder(endpoint, options, with_rdma, tls);
  if (with_rdma) finder.Add(v1::Traffic::RDMA, paths);
  finder.Add(v1::Traffic::TCP, paths);
  for (const SocketAddress& relay : RelaysTo(endpoint, options)) {
    paths.push_back({v1::Traffic::RELAY, relay.host(),
                     [=, route = endpoint.route()] { return DialRelay(relay, route, tls); }});
  }
  return paths;
}

std::vector<SocketAddress> RelaysTo(const v1::Endpoint& node, const PeerOptions& options) {
  if (node.route().empty()) return {};
  std::vector<std::string> addresses = options.relays;
  addresses.push_back(node.relay_address());
  std::vector<SocketAddress> relays;
  std::set<std::string> seen;
  for (const std::string& address : addresses) {
    for (const SocketAddress& at :
         Resolve(address, options.default_host).value_or(std::vector<SocketAddress>())) {
      if (relays.size() < kMaxRelays && seen.insert(at.WithPort(at.port())).second)
        relays.push_back(at);
    }
  }
  return relays;
}

PeerOptions WithBroker(PeerOptions options, const rpc::Address& reached,
                       const v1::Endpoint& store) {
  options.trusts_fabric = store.trusted_fabric();
  options.relays.clear();
  if (reached.is_tcp() && !reached.host.empty()) {
    options.default_host = reached.host;
    // A tunnel or a NAT may lead to the broker from another address than its own.
    options.relays.push_back(reached.ToString());
  }
  options.relays.push_back(store.relay_address());
  return options;
}

}  // namespace encke::transport
