// The ids by which nodes tell this pool from any other. They are in the `broker` tuple.
#pragma once

#include <string>
#include <vector>

#include "broker/scheduler/core.h"

namespace encke::broker {

// Empty until the pool's first leader, or the first of a release that has them, has made one.
std::vector<std::string> PoolIds(const tuplespace::Space& space);

// Gives a pool that is being restored the identity in its backup's `broker` tuple.
void AdoptIdentity(Core& core, const v1::Tuple& backed_up);

}  // namespace encke::broker
