#include "broker/jobs/job_state.h"

#include "absl/strings/str_join.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

TEST(JobState, TheManualHasTheSameTransitions) {
  const std::string manual =
      testing::Must(ReadFile(testing::SourceRoot() / "docs/architecture.md", kMiB));
  for (const JobTransitions& row : JobTransitionTable()) {
    EXPECT_EQ(&TransitionsOf(row.from), &row) << "the table is not in the enum's order";
    std::vector<std::string> next;
    for (const JobState state : row.to) next.emplace_back(TransitionsOf(state).name);
    EXPECT_THAT(manual, ::testing::ContainsRegex(absl::StrCat(
                            "\n\\| ", row.name, " \\| [^|]* \\| ",
                            next.empty() ? "None" : absl::StrJoin(next, ", "), " \\|\n")));
  }
}

TEST(JobState, FollowsAJobThroughALostWorkerAndARestart) {
  SimulatedPool pool;
  const auto state = [&] {
    return pool.scheduler().tracker().table().Find(SimulatedPool::KeyOf("j"))->state;
  };
  pool.Submit("j");
  EXPECT_EQ(state(), JobState::kQueued);
  pool.AddDevice("a/cpu0");
  EXPECT_EQ(state(), JobState::kAssigned);
  pool.MakeDurable();
  pool.Crash();
  EXPECT_EQ(state(), JobState::kAssigned);
  pool.Lose("a");
  EXPECT_EQ(state(), JobState::kQueued);
  pool.Cancel("j");
  EXPECT_EQ(pool.scheduler().tracker().table().Find(SimulatedPool::KeyOf("j")), nullptr);
}

}  // namespace
}  // namespace encke::broker
