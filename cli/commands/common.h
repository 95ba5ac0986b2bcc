// What the files of the commands have in common: the basic headers, and connecting to a broker.
#pragma once

#include "base/status.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/input/flag_values.h"
#include "cli/input/syntax.h"
#include "cli/output/console.h"
#include "cli/output/json.h"
#include "cli/output/table.h"
#include "cli/output/words.h"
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
