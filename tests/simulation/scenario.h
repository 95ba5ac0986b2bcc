// One seeded run: a cluster under load and faults, and then without faults until its work ends.
#pragma once

#include <cstdint>
#include <string>

#include "tests/simulation/network.h"

namespace encke::simulation {

struct Outcome {
  // The first invariant that was violated. Empty if none was.
  std::string violation;
  std::string trace;
  uint64_t digest = 0;
  // How much happened.
  uint64_t terms = 0;
  size_t jobs = 0;
  size_t tuples_taken = 0;
};

Outcome Simulate(uint64_t seed, const Network::InjectedBug& injected_bug = nullptr);

}  // namespace encke::simulation
