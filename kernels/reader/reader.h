// The reader's steps, from a source to a reading.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels {

// The source has passed CheckSource.
v1::Reading ReadSource(const v1::KernelSource& source);

}  // namespace encke::kernels
