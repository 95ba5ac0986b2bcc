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

absl::StatusOr<std::optional<client::Order>> OrderFlag(const std::string& text);
absl::StatusOr<client::Array> OpenArray(const std::string& flag, absl::string_view path,
                                        std::optional<client::Order> order);
// ID, buffer:ID or job:ID:NAME.
absl::StatusOr<client::Buffer> BufferNamed(absl::string_view what, absl::string_view text);

}  // namespace encke::cli
