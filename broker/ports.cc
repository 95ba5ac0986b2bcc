#include "broker/ports.h"

#include "base/status.h"

namespace encke::broker {

std::string HostToBind(const std::string& host) {
  return host == "0.0.0.0" ? transport::AnyHost() : host;
}

// A name may have addresses that this host lacks, as `localhost` has without IPv6.
absl::Status Ports::ListenOnTcp(rpc::Address& address) {
  ENCKE_ASSIGN(const auto resolved, transport::Resolve(HostToBind(address.host), 0));
  absl::Status failure;
  std::vector<std::string> bound_hosts;
  for (const transport::SocketAddress& at : resolved) {
    if (std::ranges::count(bound_hosts, at.host()) > 0) continue;
    const absl::StatusOr<transport::SocketAddress> bound = router_->Listen(at.OnPort(address.port));
    if (absl::IsFailedPrecondition(bound.status())) return bound.status();
    failure.Update(bound.status());
    if (!bound.ok()) continue;
    bound_hosts.push_back(at.host());
    address.port = bound->port();
    if (relay_address_.empty()) relay_address_ = bound->WithPort(address.port);
  }
  return bound_hosts.empty() ? failure : absl::OkStatus();
}

absl::Status Ports::Listen(const std::vector<rpc::Address>& addresses) {
  ENCKE_ASSIGN(router_, transport::PortRouter::Start());
  addresses_ = addresses;
  for (rpc::Address& address : addresses_) {
    const std::string spelled = address.ToString();
    if (address.is_tcp()) ENCKE_TRY(Annotate(ListenOnTcp(address), "cannot listen on ", spelled));
  }
  return absl::OkStatus();
}

absl::Status Ports::Serve(rpc::Loop& loop, rpc::Methods methods, const rpc::Tls* tls,
                          transport::Server& store) {
  ENCKE_ASSIGN(server_, rpc::Server::Start(loop, addresses_, std::move(methods), tls));
  if (relay_address_.empty()) return absl::OkStatus();
  ENCKE_ASSIGN(relay_,
               transport::Relay::Start(*router_, store.endpoint(), store.tls(), store.ports()));
  router_->Serve(transport::Preamble::Service::kNone,
                 [server = server_.get()](const transport::Arrival& arrival) {
                   server->Adopt(arrival.socket);
                 });
  return absl::OkStatus();
}

}  // namespace encke::broker
