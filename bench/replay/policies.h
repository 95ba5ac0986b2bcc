// Ways to place a scenario's jobs. Each gives the makespan, in simulated seconds.
#pragma once

#include "bench/replay/world.h"

namespace encke::replay {

// The broker's own matchmaker and tuple space: knowing nothing at first, or every true time.
absl::StatusOr<double> ReplayLearning(const Scenario& scenario);
absl::StatusOr<double> ReplayInformed(const Scenario& scenario);

// The oldest job goes to the first device that is free.
absl::StatusOr<double> ReplayFirstFree(const Scenario& scenario);
// The earliest finish by the times of that very workload, which must first run once on each device.
absl::StatusOr<double> ReplayHistoryOnly(const Scenario& scenario);

}  // namespace encke::replay
