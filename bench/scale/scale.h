// What a broker's work costs as its pool, its backlog and its past grow. Each prints its figures.
#pragma once

#include <cstddef>

#include "absl/status/status.h"

namespace encke::bench {

// The real space and scheduler on a simulated clock: 1,000 devices and `jobs` that wait, beside
// 100 and a hundredth as many.
absl::Status CompareDecisions(size_t jobs);
// A real broker's memory, with that many detached jobs and no worker.
absl::Status MeasureWaitingJobs(size_t jobs);
// Its memory and its disk, while that many run.
absl::Status MeasureFinishedJobs(size_t jobs);

}  // namespace encke::bench
