// Finding a kernel's law.
#pragma once

#include <span>
#include <vector>

#include "predictors/scaling_model.h"

namespace encke::predictors {

// The simplest law that explains each device's runs. A kernel has the same one everywhere, so what
// one device's runs leave open another's settle.
ScalingModel ChooseScalingModel(std::span<const std::vector<Point>> devices);

}  // namespace encke::predictors
