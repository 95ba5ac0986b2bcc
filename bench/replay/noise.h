// Other load on a simulated host: processes that compute in bursts.
#pragma once

#include <cstdint>
#include <map>
#include <random>

namespace encke::replay {

class Noise {
 public:
  explicit Noise(uint64_t seed) : seed_(seed), random_(seed) {}

  // How long work takes from `start` on, if it would take `seconds` on a quiet host. It shares the
  // cores with the bursts, and may first wait for a core, for a time that has a heavy tail.
  double Stretch(double start, double seconds);

 private:
  // Makes the bursts up to `time`, which are the same for a seed whatever else is asked.
  void Extend(double time);

  const uint64_t seed_;
  std::mt19937_64 random_;
  // From each time on, how many processes compute.
  std::map<double, int> active_;
  double horizon_ = 0;
};

}  // namespace encke::replay
