// Protects the types of tuple that the pool runs on. Users may use all other types freely.
#pragma once

#include "absl/status/status.h"
#include "encke/v1/tuples.pb.h"

namespace encke::broker {

// The rules for admins, which workers must pass too. Reading is free. Only the broker may write its
// own types, and a worker's types must be well formed and written in a session.
absl::Status CheckPoolTupleAccess(const v1::Operation& operation, bool in_session);

bool IsPoolType(absl::string_view type);

}  // namespace encke::broker
