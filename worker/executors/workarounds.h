// Changes a program's source or build options to avoid a defect of a runtime.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"

namespace encke::worker {

// `workaround` is a value of Defect.workaround, from proto/defects.h.
void ApplyWorkaround(const std::string& workaround, v1::Program& program);

}  // namespace encke::worker
