#include "worker/buffers/data_addresses.h"

#include <algorithm>

#include "base/status.h"
#include "transport/rails/interfaces.h"
#include "transport/rails/rdma/rdma_ports.h"

namespace encke::worker {
namespace {

bool HasAddressThat(const std::string& host, bool (transport::SocketAddress::*is)() const) {
  const auto resolved = transport::Resolve(host, 0);
  return resolved.ok() && (resolved->front().*is)();
}

bool IsLoopback(const std::string& host) {
  return HasAddressThat(host, &transport::SocketAddress::is_loopback);
}

// Empty if no broker has a TCP address.
absl::StatusOr<std::string> AddressTowardBroker(const Options& options) {
  absl::Status failure;
  for (const rpc::Address& broker : options.brokers) {
    if (!broker.is_tcp()) continue;
    absl::StatusOr<std::string> ip = transport::LocalAddressToward(broker.host);
    if (ip.ok()) return ip;
    failure.Update(ip.status());
  }
  ENCKE_TRY(Annotate(failure, "cannot choose an address for --data-listen"));
  return "";
}

void AddRdmaPorts(const Options& options, std::vector<std::string>& ips) {
  if (options.no_rdma || options.tcp_only) return;
  for (const transport::RdmaInterface& port : transport::RdmaInterfaces()) {
    const auto is_on_it = [&](const std::string& ip) { return port.Has(ip); };
    if (std::ranges::none_of(ips, is_on_it)) ips.push_back(port.interface.address.host());
  }
}

}  // namespace

absl::StatusOr<transport::Listening> DataAddresses(const Options& options) {
  transport::Listening listening{.port = options.data_port, .advertised = options.data_advertise};
  for (const std::string& text : options.data_ips) {
    ENCKE_ASSIGN(const std::vector<std::string> hosts, transport::HostsNamedBy(text));
    listening.ips.insert(listening.ips.end(), hosts.begin(), hosts.end());
  }
  const auto is_wildcard = [](const std::string& ip) {
    return HasAddressThat(ip, &transport::SocketAddress::is_wildcard);
  };
  if (!listening.ips.empty() && std::ranges::none_of(listening.ips, is_wildcard)) return listening;
  ENCKE_ASSIGN(const std::string own, AddressTowardBroker(options));
  const bool is_remote = !own.empty() && !IsLoopback(own);
  if (!listening.ips.empty()) {
    if (is_remote) listening.wildcard_host = own;
  } else if (!own.empty() || options.tcp_only) {
    listening.ips = {own.empty() ? "127.0.0.1" : own};
    if (is_remote) AddRdmaPorts(options, listening.ips);
  }
  return listening;
}

std::optional<transport::Listening> DataAddressesBeside(const v1::Endpoint& store,
                                                        const transport::Listening& now,
                                                        const Options& options) {
  if (!options.data_ips.empty() || now.ips.size() != 1 || !IsLoopback(now.ips[0])) return {};
  transport::Listening listening = now;
  for (const std::string& address : store.addresses()) {
    if (address.starts_with(':')) {
      listening.ips = {transport::AnyHost()};
      return listening;
    }
    const auto resolved = transport::Resolve(address, "");
    if (!resolved.ok() || resolved->front().is_loopback()) continue;
    const absl::StatusOr<std::string> own = transport::LocalAddressToward(resolved->front().host());
    if (!own.ok()) continue;
    listening.ips = {*own};
    AddRdmaPorts(options, listening.ips);
    return listening;
  }
  return std::nullopt;
}

}  // namespace encke::worker
