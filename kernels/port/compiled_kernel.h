// Reads a kernel of a program that `encke cc` built, which brings its signature and its port.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// An NVIDIA GPU runs the source if the reader finds the same kernel in it, and otherwise the port.
v1::Reading ReadCompiledKernel(const v1::KernelSource& source);

}  // namespace encke::kernels
