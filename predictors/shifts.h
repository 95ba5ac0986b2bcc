// Lasting changes in a device's speed.
#pragma once

#include <vector>

#include "predictors/scaling_model.h"

namespace encke::predictors {

// Scales the runs from before each change to the speed that the device has now. The points are one
// device's, oldest first. Returns whether there was any change.
bool RemoveShifts(const ScalingModel& scaling, std::vector<Point>& points);

}  // namespace encke::predictors
