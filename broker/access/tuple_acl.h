// What each role may do through the tuple service.
#pragma once

#include "broker/access/user_quotas.h"
#include "tuplespace/service/service.h"

namespace encke::broker {

// Its arguments outlive it.
tuplespace::AccessCheck TupleAcl(const tuplespace::Space& space, UserQuotas& quotas,
                                 const Limits& limits);

}  // namespace encke::broker
