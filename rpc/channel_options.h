#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"

namespace encke::rpc {

// In PEM.
struct Tls {
  // If empty, those that the system trusts.
  std::string authorities;
  // Both or neither.
  std::string certificate;
  std::string key;
};

struct ChannelOptions {
  // For a caller that has another server to turn to.
  bool impatient = false;
  std::optional<Tls> tls;

  // A server that answers no ping is given up within this time.
  absl::Duration silence() const { return absl::Seconds(impatient ? 3 : 20); }
};

}  // namespace encke::rpc
