#pragma once

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "client/client.h"

namespace encke::cli {

inline absl::StatusOr<client::Client> Connect(const CommonFlags& flags) {
  return client::Client::Connect(
      {.brokers = flags.brokers, .insecure = flags.insecure, .tcp_only = flags.tcp_only});
}

}  // namespace encke::cli
