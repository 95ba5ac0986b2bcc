// What a worker may do in the tuple space: advertise its own devices, and answer its own
// assignments.
#pragma once

#include "tuplespace/service/service.h"

namespace encke::broker {

// For an operation that CheckPoolTupleAccess has passed. It marks a `worker` tuple with the token.
absl::Status CheckWorkersOperation(const tuplespace::Space& space,
                                   const tuplespace::Requester& requester,
                                   v1::Operation& operation);

}  // namespace encke::broker
