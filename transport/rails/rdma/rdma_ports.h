// What can be told of this host's RDMA without using it.
#pragma once

#include <string>
#include <vector>

namespace encke::transport {

// Loads no library and prints nothing, unlike the calls that open devices.
bool HostHasRdma();
// "rxe1 has no IP address", for each port that cannot carry a rail.
std::vector<std::string> UnusableRdmaPorts();

}  // namespace encke::transport
