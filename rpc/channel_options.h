#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/identity.h"

namespace encke::rpc {

// TLS settings. Certificates and keys are in PEM.
struct Tls {
  // The certificate authorities to trust. If empty, those that the system trusts.
  std::string authorities;
  // This side's own certificate and key. Either both are set, or neither.
  std::string certificate;
  std::string key;
  // The name that the server's certificate must have. If empty, the server's host.
  std::string server_name;
};

struct ChannelOptions {
  // Gives up on a silent server sooner, for a caller that has another server to try.
  bool fail_fast = false;
  // Not used on a Unix socket.
  std::optional<Tls> tls;
  // Sent with each call.
  Claim claim;

  // Options for a pool's brokers. With a token, TLS is used, trusting the authority in the token.
  static absl::StatusOr<ChannelOptions> ForToken(const std::string& token);

  // A server that answers no keepalive ping is considered dead within this time.
  absl::Duration keepalive_timeout() const { return absl::Seconds(fail_fast ? 3 : 20); }
};

}  // namespace encke::rpc
