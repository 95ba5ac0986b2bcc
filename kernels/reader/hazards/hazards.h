// Finds the OpenCL constructs that some runtime may miscompile. proto/defects.h lists the kinds.
#pragma once

#include "encke/v1/kernel.pb.h"

namespace encke::kernels::hazards {

// Sets the program's hazards. It also rewrites the calls of printf that it can make safe for every
// runtime. A CUDA program stays as it is.
void AddHazards(v1::Program& program, bool may_use_groups, bool always_optimize = false);

}  // namespace encke::kernels::hazards
