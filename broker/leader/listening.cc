#include "broker/leader/listening.h"

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"

namespace encke::broker {

absl::StatusOr<std::unique_ptr<transport::Server>> ServeStore(transport::Store& store,
                                                              const StoreAuthorizer& authorizer,
                                                              const Options& options) {
  std::vector<std::string> hosts;
  for (const rpc::Address& address : options.listen) {
    if (address.is_tcp()) hosts.push_back(address.host);
  }
  transport::ServerOptions serving{.secret = options.policy.store_secret(),
                                   .no_rdma = options.policy.no_rdma,
                                   .user_transfers = options.policy.limits.user_transfers};
  if (options.policy.trusted_fabric) {
    Log("--trusted-fabric: this pool's RDMA is not encrypted");
    serving.trusts_fabric = [] { return true; };
  }
  if (options.policy.authority)
    serving.authorizer = std::bind_front(&StoreAuthorizer::Check, &authorizer);
  return transport::Server::Start(store, hosts, serving);
}

absl::StatusOr<std::unique_ptr<rpc::Server>> ServeMethods(rpc::Loop& loop, rpc::Methods methods,
                                                          const Options& options) {
  if (!options.policy.authority)
    return rpc::Server::Start(loop, options.listen, std::move(methods));
  ENCKE_ASSIGN(const auto own, trust::MakeBrokerCertificate(options.policy.authority->keys()));
  const rpc::Tls tls{.certificate = own.certificate, .key = own.key};
  return rpc::Server::Start(loop, options.listen, std::move(methods), &tls);
}

void LogListening(const std::string& who, const std::vector<rpc::Address>& addresses) {
  const auto spell = [](std::string* out, const rpc::Address& one) { *out += one.ToString(); };
  Log(who, " listening on ", absl::StrJoin(addresses, ",", spell));
}

}  // namespace encke::broker
