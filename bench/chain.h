// What `encke bench --chain` measures: a stencil's time loop on two workers, run in three ways.
#pragma once

#include <string>
#include <vector>

#include "bench/bench.h"

namespace encke::bench {

struct ChainRun {
  // round_trips, chain or loop.
  std::string way;
  int steps = 0;
  double seconds = 0;
  // The bytes that came into a worker, the first put included, in units of the grid.
  double grids_moved = 0;
};

// A result that is not the host's own is INTERNAL.
absl::StatusOr<std::vector<ChainRun>> RunChain(const Options& options);

}  // namespace encke::bench
