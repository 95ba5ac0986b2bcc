// Ports OpenCL C to CUDA C++.
#pragma once

#include "kernels/port/common/original.h"

namespace encke::kernels {

// Returns a port that computes what the original does, or else a refusal.
v1::Port PortToCuda(const Original& original);

}  // namespace encke::kernels
