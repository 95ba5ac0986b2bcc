#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/identity.h"

namespace encke::rpc {

// In PEM.
struct Tls {
  // If empty, those that the system trusts.
  std::string authorities;
  // Both or neither.
  std::string certificate;
  std::string key;
  // What the server's certificate must name. If empty, its host.
  std::string server_name;
};

struct ChannelOptions {
  // For a caller that has another server to turn to.
  bool fail_fast = false;
  // Not used on a Unix socket.
  std::optional<Tls> tls;
  // Sent with each call.
  Claim claim;

  // For a pool's brokers. With a token they are reached by TLS, and known by its authority.
  static absl::StatusOr<ChannelOptions> ForToken(const std::string& token);

  // A server that answers no ping is given up within this time.
  absl::Duration silence() const { return absl::Seconds(fail_fast ? 3 : 20); }
};

}  // namespace encke::rpc
