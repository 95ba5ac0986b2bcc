#include "bench/replay/noise.h"

#include <algorithm>
#include <cmath>

namespace encke::replay {
namespace {

constexpr int kProcesses = 5;
constexpr double kCores = 2;
// A process computes and rests by turns, each for a time in this range.
constexpr double kShortestBurst = 0.01;
constexpr double kLongestBurst = 0.1;
// Waits for a core follow a Pareto distribution without a variance, cut off at the longest.
constexpr double kWaitScale = 2e-3;
constexpr double kWaitShape = 1.5;
constexpr double kLongestWait = 0.5;

// In (0, 1]. The standard's distributions differ between libraries.
double Uniform(std::mt19937_64& random) {
  return std::ldexp(static_cast<double>((random() >> 11) + 1), -53);
}

}  // namespace

void Noise::Extend(double time) {
  if (time < horizon_) return;
  horizon_ = 2 * time + 10;
  std::map<double, int> steps = {{0, 0}};
  for (int process = 0; process < kProcesses; ++process) {
    std::mt19937_64 random(seed_ * kProcesses + process);
    int step = 1;
    for (double at = 0; at < horizon_; step = -step) {
      at += std::lerp(kShortestBurst, kLongestBurst, Uniform(random));
      steps[at] += step;
    }
  }
  int active = 0;
  for (auto& [at, step] : steps) step = active += step;
  active_ = std::move(steps);
}

double Noise::Stretch(double start, double seconds) {
  Extend(start + kLongestWait + seconds * (kProcesses + kCores) / kCores + kLongestBurst);
  double now = start;
  const double competitors = std::prev(active_.upper_bound(now))->second;
  if (Uniform(random_) < competitors / (competitors + kCores)) {
    now += std::min(kWaitScale * (std::pow(Uniform(random_), -1 / kWaitShape) - 1), kLongestWait);
  }
  for (auto next = active_.upper_bound(now);; ++next) {
    const double speed = kCores / (kCores + std::prev(next)->second);
    if (seconds <= (next->first - now) * speed) return now + seconds / speed - start;
    seconds -= (next->first - now) * speed;
    now = next->first;
  }
}

}  // namespace encke::replay
