#include "rpc/channel_options.h"

#include "base/status.h"
#include "trust/certificates.h"
#include "trust/tokens.h"

namespace encke::rpc {

absl::StatusOr<ChannelOptions> ChannelOptions::ForToken(const std::string& token) {
  if (token.empty()) return ChannelOptions();
  ENCKE_ASSIGN(const auto credential, trust::Credential::Parse(token));
  const absl::StatusOr<std::string> authority = trust::CertificateFromDer(credential.authority);
  if (!authority.ok()) return Invalid("the token is damaged or cut short; copy all of it");
  return ChannelOptions{.tls = Tls{.authorities = *authority, .server_name = trust::kBrokerName},
                        .claim = {.token = credential.Bearer()}};
}

}  // namespace encke::rpc
