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
  // The bytes moved into workers, including the first put, divided by the grid's size.
  double grids_moved = 0;
};

// Returns INTERNAL if a result differs from the one computed on the host.
absl::StatusOr<std::vector<ChainRun>> RunChain(const Options& options);

}  // namespace encke::bench
