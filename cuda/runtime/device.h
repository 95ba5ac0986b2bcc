// The one device that a program sees: a GPU of compute capability 8.0, with the size of the best
// device that the pool has for it.
#pragma once

#include "cuda/runtime/api.h"

namespace encke::cudart {

const cudaDeviceProp& Properties();

}  // namespace encke::cudart
