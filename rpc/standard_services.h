// gRPC's standard health and reflection services. Private to this folder.
#pragma once

#include "rpc/server.h"

namespace encke::rpc {

// Adds both services, which describe the services that are in `methods`. They run on the loop, so a
// server whose loop is stuck does not report itself healthy.
void AddStandardServices(Methods& methods);

}  // namespace encke::rpc
