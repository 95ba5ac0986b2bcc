// What each role may do through the tuple service. A client uses its own tuples, within its quota.
// A worker advertises its own devices and answers its own assignments.
#pragma once

#include "broker/access/user_quotas.h"
#include "tuplespace/service/service.h"

namespace encke::broker {

// The arguments must outlive the result.
tuplespace::AccessCheck TupleAcl(const tuplespace::Space& space, UserQuotas& quotas,
                                 const Limits& limits);

}  // namespace encke::broker
