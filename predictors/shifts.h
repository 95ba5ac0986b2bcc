// Change-point detection: finds level shifts, which are lasting changes in a device's speed.
#pragma once

#include <vector>

#include "predictors/scaling_model.h"

namespace encke::predictors {

// Rescales the runs before each shift to the device's current speed. `points` are one device's
// runs, oldest first. Returns whether there was any shift.
bool RemoveShifts(const ScalingModel& scaling, std::vector<Point>& points);

}  // namespace encke::predictors
