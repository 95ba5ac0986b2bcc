// Queries about this host's RDMA devices, for code that does not include the verbs headers.
#pragma once

#include <string>
#include <vector>

#include "transport/rails/interfaces.h"

namespace encke::transport {

// Loads no library and prints nothing, unlike the calls that open devices.
bool HostHasRdma();
// Returns a reason, such as "rxe1 has no IP address", for each port that cannot carry a rail.
std::vector<std::string> UnusableRdmaPorts();

struct RdmaInterface {
  // Whether the host, which is a name or an address, is on this interface.
  bool Has(const std::string& host) const;

  Interface interface;
  std::string port;
};
// The first address of each interface that is up and is on an RDMA port.
std::vector<RdmaInterface> RdmaInterfaces();
// Also true for an interface that is down, where the answer cannot be known.
absl::StatusOr<bool> MayBeOnRdmaDevice(const SocketAddress& at);

}  // namespace encke::transport
