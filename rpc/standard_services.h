// Private to this folder.
#pragma once

#include "rpc/server.h"

namespace encke::rpc {

// Adds gRPC's health and reflection services, which describe those in `methods`. They run on the
// loop, so a server whose loop is stuck does not report itself healthy.
void AddStandardServices(Methods& methods);

}  // namespace encke::rpc
