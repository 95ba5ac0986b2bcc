// What `encke doctor` finds of this host's runtimes and its RDMA, each with its remedy.
#pragma once

#include <vector>

#include "cli/output/json.h"

namespace encke::cli {

// It asks each runtime as a worker would.
std::vector<Finding> CheckRuntimes();
std::vector<Finding> CheckRdma();

}  // namespace encke::cli
