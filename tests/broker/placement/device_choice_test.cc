#include <random>

#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using ::testing::HasSubstr;

class Exploration : public ::testing::Test, public SimulatedPool {
 protected:
  // A calibrated device, `speed` times as fast as a device of speed 1.
  void AddMeasured(const std::string& id, double speed, const std::string& more = "",
                   const std::string& kind = "CPU") {
    AddDevice(
        id, absl::StrCat("kind: ", kind, " calibration { launch_seconds: 1e-9 build_seconds: 0.5",
                         " memory_bytes_per_second: 1e12 transfer_bytes_per_second: 1e12",
                         " serial_operations_per_second: 1e9 operations_per_second: ", speed * 1e6,
                         " ", more, "}"));
  }

  // Runs jobs one at a time, which take these times. Returns the device of each.
  std::vector<std::string> RunJobs(int count, const std::map<std::string, double>& seconds) {
    std::vector<std::string> devices;
    while (std::ssize(devices) < count) {
      last_ = std::to_string(next_++);
      Submit(last_);
      devices.push_back(Where(last_));
      Complete(last_, seconds.at(devices.back()));
    }
    return devices;
  }

  int next_ = 0;
  std::string last_;
};

TEST_F(Exploration, AFasterDeviceThatJoinsIsWorthItsBuild) {
  AddMeasured("old/cpu0", 1);
  RunJobs(5, {{"old/cpu0", 0.2}});
  AddMeasured("new/cpu0", 10);
  const std::map<std::string, double> seconds = {{"old/cpu0", 0.2}, {"new/cpu0", 0.02}};
  EXPECT_THAT(RunJobs(1, seconds), ::testing::Each("new/cpu0"));
  EXPECT_THAT(Explain(last_)[0].reason(), HasSubstr("a trial"));
  EXPECT_THAT(RunJobs(10, seconds), ::testing::Each("new/cpu0"));
}

TEST_F(Exploration, ABuildIsNotSpentOnAKernelThatHasHardlyRun) {
  AddMeasured("old/cpu0", 1);
  RunJobs(1, {{"old/cpu0", 1e-4}});
  AddMeasured("new/cpu0", 10);
  EXPECT_THAT(RunJobs(20, {{"old/cpu0", 1e-4}, {"new/cpu0", 1e-5}}), ::testing::Each("old/cpu0"));
}

TEST_F(Exploration, ADeviceThatOnlyMayBeFasterWaitsUntilItsBuildIsASmallPartOfTheKernelsTime) {
  AddMeasured("old/cpu0", 1);
  const std::map<std::string, double> seconds = {{"old/cpu0", 0.05}, {"new/cpu0", 0.05}};
  RunJobs(20, seconds);
  AddMeasured("new/cpu0", 1);
  EXPECT_THAT(RunJobs(70, seconds), ::testing::Each("old/cpu0"));
  EXPECT_THAT(RunJobs(30, seconds), ::testing::Contains("new/cpu0"));
}

TEST_F(Exploration, AWorkerWhoseLinkIsUnmeasuredIsTakenToBeLikeTheOthers) {
  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kLink, schema::LinkKey(schema::kOutside, "old"),
                 testing::Proto<v1::Link>("from: '(outside)' to: 'old' bytes_per_second: 1e6"));
  Apply(transaction);
  for (const char* worker : {"old", "new"}) {
    EXPECT_NEAR(scheduler().catalog().OutsideSeconds(5'000'000, worker), 5, 0.01);
  }
}

TEST_F(Exploration, ALongJobAvoidsADeviceThatMayBeFarSlower) {
  AddMeasured("known/cpu0", 1000);
  RunJobs(3, {{"known/cpu0", 60}});
  AddDevice("boastful/gpu0", "kind: GPU compute_units: 100");
  AddMeasured("emulator/cpu0", 1);
  EXPECT_THAT(RunJobs(100, {{"known/cpu0", 60}}), ::testing::Each("known/cpu0"));
  EXPECT_THAT(Explain(last_)[0].reason(), HasSubstr("may also be far slower"));
}

TEST_F(Exploration, ASlowerDeviceIsRetriedRarelyAndTakesOverOnceItIsFaster) {
  AddMeasured("a/cpu0", 1);
  AddMeasured("b/cpu0", 1);
  const auto settled = RunJobs(300, {{"a/cpu0", 0.1}, {"b/cpu0", 0.2}});
  EXPECT_THAT(std::ranges::count(settled, "b/cpu0"),
              ::testing::AllOf(::testing::Ge(3), ::testing::Le(9)));
  const auto changed = RunJobs(80, {{"a/cpu0", 0.1}, {"b/cpu0", 0.02}});
  EXPECT_THAT(std::vector(changed.end() - 10, changed.end()), ::testing::Each("b/cpu0"));
}

class AnyHistory : public Exploration, public ::testing::WithParamInterface<int> {};

// The histories have 1 to 80 runs, of one size or several, that took from a microsecond to a day,
// and whose intervals were all missed or all hit. The bound on the jobs is the same for all.
TEST_P(AnyHistory, LetsADeviceThatIsFasterTakeOver) {
  std::mt19937 random(GetParam());
  const auto between = [&](double least, double most) {
    return std::lerp(least, most, random() / 4294967296.0);
  };
  AddMeasured("slow/cpu0", 1);
  AddMeasured("fast/cpu0", std::pow(10, between(-3, 1)));
  Teach("slow/cpu0", 1);
  const double least = between(-6, 5), most = between(least, 5);
  const bool one_size = random() % 2 == 0;
  v1::Estimate estimate;
  estimate.set_measured(true);
  estimate.set_high(random() % 3 == 0 ? 1e9 : 0);
  for (int runs = std::pow(80, between(0, 1)); runs > 0; --runs) {
    v1::Workload workload;
    workload.set_work_items(one_size ? 4096 : 1 << random() % 20);
    estimate.set_seconds(std::pow(10, between(least, most)));
    PublishRuns("fast/cpu0", workload, std::pow(10, between(least, most)), estimate, 1);
  }
  const std::map<std::string, double> seconds = {{"slow/cpu0", 1}, {"fast/cpu0", 0.1}};
  int wins = 0;
  for (int jobs = 0; jobs < 400 && wins < 20; ++jobs) {
    wins = RunJobs(1, seconds)[0] == "fast/cpu0" ? wins + 1 : 0;
  }
  EXPECT_EQ(wins, 20);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AnyHistory, ::testing::Range(0, 40));

TEST_F(Exploration, AnIdleDeviceThatIsPredictedSoonerIsNotPassedOverForAQueue) {
  AddMeasured("known/cpu0", 1000);
  RunJobs(3, {{"known/cpu0", 60}});
  AddDevice("boastful/gpu0", "kind: GPU compute_units: 100");
  Submit("first");
  Submit("second");
  EXPECT_EQ(Where("first") + " " + Where("second"), "known/cpu0 boastful/gpu0");
  EXPECT_THAT(Explain("second")[0].reason(), HasSubstr("it is idle"));
}

TEST_F(Exploration, AFirstRunThatStragglesGetsASpeculativeAttemptOnABusyDevice) {
  AddMeasured("known/cpu0", 1000);
  RunJobs(3, {{"known/cpu0", 60}});
  AddDevice("boastful/gpu0", "kind: GPU compute_units: 100");
  Submit("j0");
  Submit("bet");
  ASSERT_EQ(Where("bet"), "boastful/gpu0");
  for (int job = 0; Where("bet^").empty(); ++job) {
    ASSERT_LT(job, 8);
    Submit(absl::StrCat("j", job + 1), "require: 'worker=known'");
    Pass(absl::Seconds(30));
    Complete(absl::StrCat("j", job), 30);
  }
  EXPECT_EQ(Where("bet^"), "known/cpu0");
}

TEST_F(Exploration, ATrialThatFailsIsNotRepeatedWithEveryJob) {
  AddMeasured("old/cpu0", 1);
  RunJobs(5, {{"old/cpu0", 0.2}});
  AddMeasured("new/cpu0", 10);
  Submit("j");
  ASSERT_EQ(Where("j"), "new/cpu0");
  Report("j", "failure { kind: BUILD }");
  Complete("j", 0.2);
  EXPECT_THAT(RunJobs(10, {{"old/cpu0", 0.2}}), ::testing::Each("old/cpu0"));
}

TEST_F(Exploration, AnFpgaPaysToReconfigureOnlyWhenItChangesKernel) {
  AddKernel("other");
  AddMeasured("f/fpga0", 1, "reconfigure_seconds: 3", "FPGA");
  const auto build = [&] {
    return scheduler().explainer().DryRun(RequestOf(""), now()).candidates(0).predicted().build();
  };
  RunJobs(1, {{"f/fpga0", 0.1}});
  EXPECT_EQ(build(), 0);
  Submit("j", "kernel: 'other'");
  Report("j");
  EXPECT_EQ(build(), 3);
}

TEST_F(Exploration, ModelsOutliveTheirWorkerAndTheBroker) {
  AddDevice("a/cpu0", "name: 'twin'");
  RunJobs(3, {{"a/cpu0", 7}});
  Lose("a");
  MakeDurable();
  Crash();
  AddDevice("b/cpu0", "name: 'twin'");
  Submit("j", "call { workload { launches: 10 } }");
  EXPECT_EQ(Explain("j")[0].candidates(0).basis(), "history");
  EXPECT_NEAR(Explain("j")[0].candidates(0).predicted().run(), 70, 0.1);
}

}  // namespace
}  // namespace encke::broker
