// Compares the scheduler with simpler policies, on a trace or else on a simulated noisy host.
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
  absl::PrintF("Simulated makespan of %d jobs, over that of the scheduler with the true times\n",
               jobs);
  absl::PrintF("SEED  TRUE TIMES  LEARNING  FIRST FREE  HISTORY ONLY\n");
  constexpr std::array kPolicies = {ReplayLearning, ReplayFirstFree, ReplayHistoryOnly};
  std::array<double, kPolicies.size()> means = {1, 1, 1};
  for (int seed = 1; seed <= kSeeds; ++seed) {
    ENCKE_ASSIGN(const Scenario scenario, Scenario::Draw(trace.rows, jobs, seed));
    ENCKE_ASSIGN(const Outcome informed, ReplayInformed(scenario));
    std::array<double, kPolicies.size()> ratios{};
    for (size_t i = 0; i < kPolicies.size(); ++i) {
      ENCKE_ASSIGN(const Outcome outcome, kPolicies[i](scenario));
      ratios[i] = outcome.seconds / informed.seconds;
      means[i] *= std::pow(ratios[i], 1.0 / kSeeds);
    }
    absl::PrintF("%4d  %8.4g s  %8.3f  %10.3f  %12.3f\n", seed, informed.seconds, ratios[0],
                 ratios[1], ratios[2]);
  }
  absl::PrintF("geometric mean    %8.3f  %10.3f  %12.3f\n", means[0], means[1], means[2]);
  return absl::OkStatus();
}

absl::Status CompareOnNoisyHost() {
  constexpr int kPools = 20;
  constexpr size_t kJobs = 3000;
  absl::PrintF("%d jobs in each of %d fresh pools on a simulated noisy host\n", kJobs, kPools);
  absl::PrintF("SEED  BEST FIXED POLICY  LEARNING  FAST DEVICE'S SHARE\n");
  double learning_seconds = 0, fixed_seconds = 0, least_share = 1;
  for (int seed = 1; seed <= kPools; ++seed) {
    const Scenario scenario = Scenario::NoisyHost(kJobs, seed);
    ENCKE_ASSIGN(const Outcome fixed, ReplayBestFixed(scenario));
    ENCKE_ASSIGN(const Outcome learning, ReplayLearning(scenario));
    const double share = static_cast<double>(learning.jobs[0]) / kJobs;
    absl::PrintF("%4d  %15.2f s  %8.3f  %19.2f\n", seed, fixed.seconds,
                 learning.seconds / fixed.seconds, share);
    learning_seconds += learning.seconds;
    fixed_seconds += fixed.seconds;
    least_share = std::min(least_share, share);
  }
  absl::PrintF("total, and least share   %8.3f  %19.2f\n", learning_seconds / fixed_seconds,
               least_share);
  return absl::OkStatus();
}

}  // namespace
}  // namespace encke::replay

int main(int argc, char** argv) {
  size_t jobs = 3000;
  if (argc > 3 || (argc == 3 && (!absl::SimpleAtoi(argv[2], &jobs) || jobs == 0))) {
    std::fputs("usage: encke-replay [TRACE.csv [JOBS]]\n", stderr);
    return 2;
  }
  const absl::Status status =
      argc == 1 ? encke::replay::CompareOnNoisyHost() : encke::replay::Compare(argv[1], jobs);
  if (!status.ok()) encke::Log(argv[argc == 1 ? 0 : 1], ": ", status.message());
  return status.ok() ? 0 : 1;
}
