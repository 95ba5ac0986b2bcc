// The ways to build a program so that it does not meet a runtime's defect.
#pragma once

#include <string>

#include "encke/v1/kernel.pb.h"

namespace encke::worker {

// `workaround` is as in Defect.
void ApplyWorkaround(const std::string& workaround, v1::Program& program);

}  // namespace encke::worker
