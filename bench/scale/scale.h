// How a broker's costs grow with its pool, backlog and finished jobs. Each part prints its figures.
#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace encke::bench {

// The time for each decision of the real scheduler on a simulated clock: with 1,000 devices and
// `jobs` waiting jobs, and with 100 devices and a hundredth as many jobs.
absl::Status CompareDecisions(size_t jobs);
// A real broker's memory, with that many detached jobs and no worker.
absl::Status MeasureWaitingJobs(size_t jobs);
// A real broker's memory and disk, while that many jobs run to their end.
absl::Status MeasureFinishedJobs(size_t jobs);

}  // namespace encke::bench
