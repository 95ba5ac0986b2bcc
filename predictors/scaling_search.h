// Selects a kernel's scaling model by penalised likelihood.
#pragma once

#include <span>
#include <vector>

#include "predictors/scaling_model.h"

namespace encke::predictors {

// Returns the simplest model that explains every device's runs. A kernel scales in the same way on
// all devices, so one device's runs can settle what another's leave open.
ScalingModel ChooseScalingModel(std::span<const std::vector<Point>> devices);

}  // namespace encke::predictors
