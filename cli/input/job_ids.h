#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace encke::cli {

// The id of the one job whose made-up id starts with what was typed, unless that is an id itself.
// Ids that users chose are never completed: run1 must not come to mean run10.
absl::StatusOr<std::string> WholeJobId(client::Client& pool, const std::string& typed);

}  // namespace encke::cli
