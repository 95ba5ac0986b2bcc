// Ways to place a scenario's jobs.
#pragma once

#include "bench/replay/world.h"

namespace encke::replay {

// The broker's own scheduler and tuple space, starting with no models or with every true time.
absl::StatusOr<Outcome> ReplayLearning(const Scenario& scenario);
absl::StatusOr<Outcome> ReplayInformed(const Scenario& scenario);

// The oldest job goes to the first device that is free.
absl::StatusOr<Outcome> ReplayFirstFree(const Scenario& scenario);
// The best of ReplayFirstFree and of each policy that gives every job to one device.
absl::StatusOr<Outcome> ReplayBestFixed(const Scenario& scenario);
// The earliest finish by each exact workload's history, so each must first run on every device.
absl::StatusOr<Outcome> ReplayHistoryOnly(const Scenario& scenario);

}  // namespace encke::replay
