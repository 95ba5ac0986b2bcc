// Converts between absl::Status and the Refusal message, and shortens gRPC's errors.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/tuples.pb.h"

namespace encke::rpc {

v1::Refusal ToRefusal(const absl::Status& status);

// An empty refusal is OK, and a code that this build does not know is UNKNOWN.
absl::Status FromRefusal(const v1::Refusal& refusal);

// Why a call did not get through, without the prefixes that gRPC puts before every cause.
absl::string_view CauseOf(const absl::Status& status);

}  // namespace encke::rpc
