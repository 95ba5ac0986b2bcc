// Ports CUDA C++ to OpenCL C.
#pragma once

#include "kernels/port/common/original.h"

namespace encke::kernels {

// Returns a port that computes what the original does, or else a refusal.
v1::Port PortToOpenCl(const Original& original);

}  // namespace encke::kernels
