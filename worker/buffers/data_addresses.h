// Chooses the addresses at which a worker serves buffers and takes commands.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "encke/v1/transport.pb.h"
#include "transport/server.h"
#include "worker/options.h"

namespace encke::worker {

// Those that --data-listen names; or else the address on the route to the broker, and one on each
// RDMA port. A worker whose broker is on a private socket opens no port unless it is told to.
absl::StatusOr<transport::Listening> DataAddresses(const Options& options);

// A worker that reaches its broker by loopback must be as open to other hosts as the broker is.
// Unset if `now` will do.
std::optional<transport::Listening> DataAddressesBeside(const v1::Endpoint& store,
                                                        const transport::Listening& now,
                                                        const Options& options);

}  // namespace encke::worker
