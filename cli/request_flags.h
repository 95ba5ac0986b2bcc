// From the flags of `run` and `wait` to the client library's types.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "client/request.h"

namespace encke::cli {

absl::StatusOr<client::KernelOptions> KernelOptionsFrom(const RunFlags& flags);
absl::StatusOr<client::Request> RequestFrom(const RunFlags& flags, client::Kernel kernel);
absl::StatusOr<std::vector<client::Output>> OutputsFrom(const Words& outs);

}  // namespace encke::cli
