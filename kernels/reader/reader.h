// The reader's steps, from a source to a reading.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

struct Findings {
  // Without its port.
  v1::Reading reading;
  // What to port: the program as a device without extensions would see it.
  v1::Program portable;
};

// The source has passed CheckSource, and has files.
Findings ReadSource(const v1::KernelSource& source);

}  // namespace encke::kernels
