// Ports OpenCL C to CUDA C++.
#pragma once

#include "kernels/port/common/original.h"

namespace encke::kernels::to_cuda {

// Returns a port that computes what the original does, or throws a Refusal.
v1::Port PortToCuda(const Original& original);

}  // namespace encke::kernels::to_cuda
