#include "kernels/port/to_cuda/to_cuda.h"

namespace encke::kernels {

v1::Port PortToCuda(const Original& /*original*/) {
  v1::Port port;
  port.set_refusal("nothing is ported from OpenCL C to CUDA C++ yet");
  return port;
}

}  // namespace encke::kernels
