// Replays a trace through the matchmaker and through simpler policies, and compares makespans.
#include <array>
#include <cmath>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "bench/replay/policies.h"

namespace encke::replay {
namespace {

constexpr int kSeeds = 5;

absl::Status Compare(const char* file, size_t jobs) {
  ENCKE_ASSIGN(const std::string text, ReadFile(file, predictors::kMaxTraceBytes));
  ENCKE_ASSIGN(const auto trace,
               predictors::Trace::Parse(text, predictors::Trace::Purpose::kHistory));
  absl::PrintF("Simulated makespan of %d jobs, over that of the matchmaker with the true times\n",
               jobs);
  absl::PrintF("SEED  TRUE TIMES  LEARNING  FIRST FREE  HISTORY ONLY\n");
  constexpr std::array kPolicies = {ReplayLearning, ReplayFirstFree, ReplayHistoryOnly};
  std::array<double, kPolicies.size()> means = {1, 1, 1};
  for (int seed = 1; seed <= kSeeds; ++seed) {
    ENCKE_ASSIGN(const Scenario scenario, Scenario::Draw(trace.rows, jobs, seed));
    ENCKE_ASSIGN(const double informed, ReplayInformed(scenario));
    std::array<double, kPolicies.size()> ratios{};
    for (size_t i = 0; i < kPolicies.size(); ++i) {
      ENCKE_ASSIGN(const double makespan, kPolicies[i](scenario));
      ratios[i] = makespan / informed;
      means[i] *= std::pow(ratios[i], 1.0 / kSeeds);
    }
    absl::PrintF("%4d  %8.4g s  %8.3f  %10.3f  %12.3f\n", seed, informed, ratios[0], ratios[1],
                 ratios[2]);
  }
  absl::PrintF("geometric mean    %8.3f  %10.3f  %12.3f\n", means[0], means[1], means[2]);
  return absl::OkStatus();
}

}  // namespace
}  // namespace encke::replay

int main(int argc, char** argv) {
  size_t jobs = 3000;
  if (argc < 2 || argc > 3 || (argc == 3 && (!absl::SimpleAtoi(argv[2], &jobs) || jobs == 0))) {
    std::fputs("usage: encke-replay TRACE.csv [JOBS]\n", stderr);
    return 2;
  }
  const absl::Status status = encke::replay::Compare(argv[1], jobs);
  if (!status.ok()) encke::Log(argv[1], ": ", status.message());
  return status.ok() ? 0 : 1;
}
