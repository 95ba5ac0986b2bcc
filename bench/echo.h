// The baseline that benchmarks compare against: an 8-byte message echoed on a bare gRPC stream,
// with gRPC's C++ interface and default settings. Nothing here goes through rpc::Loop.
#pragma once

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "rpc/address.h"

namespace encke::bench {

// Serves one call after another, and returns only if it cannot listen.
absl::Status ServeEcho(const rpc::Address& address,
                       const std::function<void(const rpc::Address& bound)>& ready);

// The seconds that each round trip took, with blocking calls and after a warm-up.
absl::StatusOr<std::vector<double>> TimeEcho(const rpc::Address& address, int round_trips);

}  // namespace encke::bench
