// One seeded run: a cluster under load and faults, and then in peace until all its work has ended.
#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/network.h"

namespace encke::simulation {

struct Verdict {
  // The first promise that was broken, if any.
  std::string breach;
  std::string trace;
  uint64_t digest = 0;
  // How much happened.
  uint64_t terms = 0;
  size_t jobs = 0;
  size_t tuples_taken = 0;
};

Verdict Simulate(uint64_t seed, const Network::Plant& plant = nullptr);

}  // namespace encke::simulation
