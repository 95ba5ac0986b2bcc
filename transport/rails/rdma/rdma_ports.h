// Queries about this host's RDMA devices, for code that does not include the verbs headers.
#pragma once

#include <string>
#include <vector>

namespace encke::transport {

// Loads no library and prints nothing, unlike the calls that open devices.
bool HostHasRdma();
// Returns a reason, such as "rxe1 has no IP address", for each port that cannot carry a rail.
std::vector<std::string> UnusableRdmaPorts();

}  // namespace encke::transport
