#include "kernels/port/to_opencl/to_opencl.h"

namespace encke::kernels {

v1::Port PortToOpenCl(const Original& /*original*/) {
  v1::Port port;
  port.set_refusal("nothing is ported from CUDA C++ to OpenCL C yet");
  return port;
}

}  // namespace encke::kernels
