#pragma once

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "client/client.h"

namespace encke::cli {

inline client::Options ClientOptions(const CommonFlags& flags) {
  return {.brokers = flags.brokers,
          .insecure = flags.insecure,
          .tcp_only = flags.tcp_only,
          .token = flags.token,
          .as_user = flags.as_user,
          .no_rdma = flags.no_rdma};
}

inline absl::StatusOr<client::Client> Connect(const CommonFlags& flags) {
  return client::Client::Connect(ClientOptions(flags));
}

}  // namespace encke::cli
