#include "executor/local_size_tuner.h"

#include "tests/support/support.h"

namespace encke::executor {
namespace {

using Choice = LocalSizeTuner::Choice;

constexpr Sizes kSlow = {16, 1, 1};
constexpr Sizes kFast = {64, 1, 1};

TEST(LocalSizes, CandidatesDivideTheLaunchAndFillTheDevice) {
  for (const Sizes global : {Sizes{1000, 1, 1}, {1 << 20, 1, 1}, {600, 450, 1}, {7, 4096, 3}}) {
    const std::vector<Sizes> candidates = LocalSizeTuner::CandidatesFor(global, 128, 8);
    EXPECT_FALSE(candidates.empty());
    for (const Sizes& local : candidates) {
      EXPECT_TRUE(global[0] % local[0] == 0 && global[1] % local[1] == 0 && local[2] == 1);
      EXPECT_LE(local[0] * local[1],
                std::min<uint64_t>(128, global[0] * global[1] * global[2] / 32));
    }
  }
  EXPECT_TRUE(LocalSizeTuner::CandidatesFor({10007, 1, 1}, 256, 1).empty());
}

TEST(LocalSizes, AFasterOneIsFoundWithinATwentiethOfTheTime) {
  constexpr double kBuild = 0.1;
  LocalSizeTuner tuner({kSlow, kFast}, kBuild);
  std::set<Choice> built = {std::nullopt};
  double total = 0;
  double wasted = 0;
  for (int launch = 0; launch < 1000; ++launch) {
    const Choice choice = tuner.Next(/*may_try=*/true);
    const double seconds = choice == kSlow ? 0.02 : (choice == kFast ? 0.005 : 0.01);
    wasted += (built.insert(choice).second ? kBuild : 0) + std::max(0.0, seconds - 0.01);
    tuner.Record(choice, seconds);
    ASSERT_LE(wasted, 0.05 * (total += seconds) + 1e-9);
  }
  EXPECT_EQ(tuner.Describe(), "64, 2.0 times as fast as the runtime's choice");
}

TEST(LocalSizes, UnevenWorkIsNotTakenForAGainAndALongLaunchIsNotRisked) {
  LocalSizeTuner uneven({kSlow, kFast}, 0);
  LocalSizeTuner lengthy({kFast}, 0);
  for (int launch = 0; launch < 1000; ++launch) {
    uneven.Record(uneven.Next(/*may_try=*/true), 0.001 * (1 + launch % 3));
    ASSERT_EQ(lengthy.Next(/*may_try=*/true), std::nullopt);
    lengthy.Record(std::nullopt, 1);
  }
  EXPECT_EQ(uneven.Describe(), "");
}

}  // namespace
}  // namespace encke::executor
