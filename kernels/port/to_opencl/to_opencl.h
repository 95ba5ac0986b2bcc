// Ports CUDA C++ to OpenCL C.
#pragma once

#include "kernels/port/common/original.h"

namespace encke::kernels::to_opencl {

// Returns a port that computes what the original does, or throws a Refusal.
v1::Port PortToOpenCl(const Original& original);

}  // namespace encke::kernels::to_opencl
