// The reader's top level: flattens a source, parses it with Clang and describes its kernel.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

struct Findings {
  // The reading, without its port.
  v1::Reading reading;
  // What to port: the program as a device without extensions would see it.
  v1::Program portable;
};

// The source must have passed CheckSource, and must have files.
Findings ReadSource(const v1::KernelSource& source);

}  // namespace encke::kernels
