// What others may do to the tuples that the pool runs on. All other types are free for users.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/tuples.pb.h"

namespace encke::broker {

// For an admin, who may read them all. The broker's tuples are its own to write, and a worker's
// must be well formed.
absl::Status CheckPoolTupleAccess(const v1::Operation& operation, bool in_session);

bool IsPoolType(const std::string& type);

}  // namespace encke::broker
