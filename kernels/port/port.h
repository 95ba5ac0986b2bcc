// Translates a kernel from CUDA C++ to OpenCL C, or the reverse. The translation is called a port.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// Takes the reader's results. Returns a port, or a refusal that says what cannot be translated.
v1::Port PortOf(const v1::Program& program, const v1::Signature& signature);

}  // namespace encke::kernels
