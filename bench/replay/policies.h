// Ways to place a scenario's jobs.
#pragma once

#include "bench/replay/world.h"

namespace encke::replay {

// The broker's own scheduler and tuple space: knowing nothing at first, or every true time.
absl::StatusOr<Outcome> ReplayLearning(const Scenario& scenario);
absl::StatusOr<Outcome> ReplayInformed(const Scenario& scenario);

// The oldest job goes to the first device that is free.
absl::StatusOr<Outcome> ReplayFirstFree(const Scenario& scenario);
// The quickest of ReplayFirstFree and of giving every job to one device, for each device that
// stays.
absl::StatusOr<Outcome> ReplayBestFixed(const Scenario& scenario);
// The earliest finish by the times of that very workload, which must first run once on each device.
absl::StatusOr<Outcome> ReplayHistoryOnly(const Scenario& scenario);

}  // namespace encke::replay
