// From the flags of broker, worker, up and init to what those are started with.
#pragma once

#include <filesystem>
#include <string>

#include "base/log.h"
#include "broker/broker.h"
#include "broker/web/site.h"
#include "cli/flags.h"
#include "rpc/destination.h"
#include "worker/worker.h"

namespace encke::cli {

// --state, or else `name` in the user's folder for state.
absl::StatusOr<std::filesystem::path> StateFolder(const DaemonFlags& flags,
                                                  const std::string& name);

// `roles` are those of the process.
absl::StatusOr<LogSettings> LogFlags(const DaemonFlags& flags);
// Unset without --web.
absl::StatusOr<std::optional<broker::SiteOptions>> WebOptions(const Flags& all,
                                                              const broker::Policy& policy);
absl::StatusOr<broker::Options> BrokerOptions(const Flags& all, const std::filesystem::path& state,
                                              Limits::Roles roles);
// Without its folder.
absl::StatusOr<worker::Options> WorkerOptions(const Flags& all, rpc::Destination brokers,
                                              Limits::Roles roles);

}  // namespace encke::cli
