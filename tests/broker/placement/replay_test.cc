#include <random>

#include "bench/replay/policies.h"
#include "tests/support/support.h"

namespace encke::replay {
namespace {

// Six devices of unlike speed, each of which suits some kernels better than others.
std::vector<predictors::TraceRow> InventedTrace() {
  std::mt19937 random(1);
  std::vector<predictors::TraceRow> rows;
  for (int kernel = 0; kernel < 5; ++kernel) {
    for (int device = 0; device < 6; ++device) {
      const double rate = 1e-7 * (1 << device) * (1 + random() % 8);
      for (uint64_t items = 1000; items < 1'000'000; items = items * 5 / 4) {
        rows.push_back({std::to_string(kernel), std::to_string(device), v1::Device::GPU});
        rows.back().workload.set_work_items(items);
        rows.back().seconds = 1e-4 + rate * items;
      }
    }
  }
  return rows;
}

TEST(Replay, LearningIsNearlyAsGoodAsKnowingAndBeatsSimplerPolicies) {
  using testing::Must;
  const Scenario scenario = Must(Scenario::Draw(InventedTrace(), 1000, 1));
  const double learning = Must(ReplayLearning(scenario)).seconds;
  EXPECT_LT(learning, 1.1 * Must(ReplayInformed(scenario)).seconds);
  EXPECT_LT(learning, Must(ReplayFirstFree(scenario)).seconds);
  EXPECT_LT(learning, Must(ReplayHistoryOnly(scenario)).seconds);
}

TEST(Replay, TheFastDeviceOfANoisyHostIsKeptBusyInEveryFreshPool) {
  using testing::Must;
  constexpr size_t kJobs = 1200;
  double learning_seconds = 0, fixed_seconds = 0;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    const Scenario scenario = Scenario::NoisyHost(kJobs, seed);
    const Outcome learning = Must(ReplayLearning(scenario));
    EXPECT_GE(learning.jobs[0], 0.7 * kJobs) << "seed " << seed;
    learning_seconds += learning.seconds;
    fixed_seconds += Must(ReplayBestFixed(scenario)).seconds;
  }
  EXPECT_LT(learning_seconds, 1.15 * fixed_seconds);
}

}  // namespace
}  // namespace encke::replay
