// The flags that `up`, `broker` and `worker` all have.
#pragma once

#include <filesystem>
#include <string>

#include "base/limits.h"
#include "cli/input/syntax.h"
#include "transport/server.h"

namespace encke::cli {

struct DaemonFlags {
  OptionalText config;
  bool log_jobs = false;
  OptionalText state;
  Words limits;
  OptionalText traffic_class;
  OptionalText service_level;
};

void DefineDaemonFlags(Syntax& command, DaemonFlags& flags);

// The value of --state, or else `name` in the user's XDG state folder.
absl::StatusOr<std::filesystem::path> StateFolder(const OptionalText& state,
                                                  const std::string& name);
absl::Status StartLog(const CommonFlags& common, const DaemonFlags& flags);
// `roles` says whether the process is a broker, a worker or both.
absl::StatusOr<transport::RdmaMarking> MarkingFlags(const DaemonFlags& flags);
// 0 if it is not given.
absl::StatusOr<int> PortFlag(const char* flag, const OptionalText& text);
absl::StatusOr<Limits> LimitsFlag(const DaemonFlags& flags, Limits::Roles roles);

}  // namespace encke::cli
