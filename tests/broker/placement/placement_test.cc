#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;

class Placement : public ::testing::Test, public SimulatedPool {
 protected:
  void AddTaught(const std::string& id, double seconds, const std::string& text = "") {
    Teach(id, seconds);
    AddDevice(id, text);
  }

  std::string Rejection(const std::string& job, const std::string& device) {
    const v1::Decision decision = Explain(job).back();
    for (const v1::Candidate& candidate : decision.candidates()) {
      if (candidate.device() == device) return candidate.rejected();
    }
    return "not a candidate";
  }
};

constexpr char kCrash[] = "failure { kind: CRASH message: 'it crashed' }";

TEST_F(Placement, TakesTheEarliestFinishAndRecordsEveryCandidate) {
  AddTaught("a/cpu0", 3);
  AddTaught("b/cpu0", 1);
  Submit("j");
  EXPECT_EQ(Where("j"), "b/cpu0");
  Pass(absl::Seconds(1.5));
  Report("j", "times { run: 1.4 }");
  const v1::Decision decision = Explain("j").at(0);
  EXPECT_NEAR(decision.candidates(0).predicted().run(), 1, 1e-6);
  EXPECT_LT(decision.candidates(0).run().low(), 1);
  EXPECT_GT(decision.candidates(0).run().high(), 1);
  EXPECT_NEAR(decision.candidates(1).predicted().run(), 3, 1e-6);
  EXPECT_EQ(decision.actual().run(), 1.4);
  EXPECT_EQ(decision.actual_seconds(), 1.5);
}

TEST_F(Placement, WaitsForAFastDeviceUntilASlowOneWouldFinishFirst) {
  AddTaught("fast/cpu0", 1);
  AddTaught("slow/cpu0", 3.5);
  for (const char* id : {"1", "2", "3"}) Submit(id);
  EXPECT_EQ(Assignments().size(), 1);
  EXPECT_EQ(Explain("3").back().verdict(), v1::Decision::BUSY);
  EXPECT_NEAR(Explain("3").back().candidates(0).predicted().wait(), 2, 0.01);
  Submit("4");
  EXPECT_EQ(Where("4"), "slow/cpu0");
}

TEST_F(Placement, StopsWaitingForADeviceThatOverruns) {
  AddTaught("fast/cpu0", 1);
  AddTaught("slow/cpu0", 3.5);
  Submit("stuck");
  Submit("j");
  EXPECT_EQ(Where("j"), "");
  Pass(absl::Seconds(4));
  EXPECT_EQ(Where("j"), "slow/cpu0");
}

TEST_F(Placement, RecallsBriefJobsFromBehindOneThatHangs) {
  AddTaught("a/cpu0", 0.001);
  AddTaught("b/cpu0", 0.05);
  Submit("stuck");
  Submit("j");
  ASSERT_EQ(Where("j"), "a/cpu0");
  Pass(absl::Seconds(3));
  EXPECT_EQ(Where("j"), "b/cpu0");
  EXPECT_THAT(Explain("j").back().fallback(), HasSubstr("far past its prediction"));
}

TEST_F(Placement, HigherPriorityGoesFirstAndThenAge) {
  Submit("old");
  Submit("new");
  Submit("urgent", "priority: 5");
  Submit("idle", "priority: -1");
  AddTaught("a/cpu0", 1);
  for (const char* id : {"urgent", "old", "new", "idle"}) {
    ASSERT_EQ(Where(id), "a/cpu0") << id;
    Report(id);
  }
}

TEST_F(Placement, AJobThatNoDeviceSuitsHoldsUpNoOther) {
  AddDevice("a/cpu0");
  Submit("picky", "require: 'kind=gpu' priority: 9");
  Submit("j");
  EXPECT_EQ(Where("j"), "a/cpu0");
  EXPECT_EQ(Explain("picky").back().verdict(), v1::Decision::NO_DEVICE);
  EXPECT_EQ(Rejection("picky", "a/cpu0"), "the job requires kind=gpu, but has kind=cpu");
}

TEST_F(Placement, EachLimitHasItsOwnReason) {
  AddKernel("doubles", "needs: 'fp64'");
  AddDevice("a/cpu0");
  AddDevice("b/gpu0", "kind: GPU runtimes { api: API_CUDA }");
  Submit("fp64", "kernel: 'doubles'");
  Submit("group", "call { launch { local: 2048 } }");
  Submit("local", "call { bindings { local_bytes: 1048576 } }");
  Submit("large", "call { bindings { buffer { size_bytes: 2000000000 zeros: true } } }");
  EXPECT_THAT(Rejection("fp64", "a/cpu0"), HasSubstr("needs fp64"));
  EXPECT_THAT(Rejection("fp64", "b/gpu0"), HasSubstr("needs opencl"));
  EXPECT_THAT(Rejection("group", "a/cpu0"), HasSubstr("its largest group is 1024"));
  EXPECT_THAT(Rejection("local", "a/cpu0"), HasSubstr("of local memory"));
  EXPECT_THAT(Rejection("large", "a/cpu0"), HasSubstr("in one buffer"));
  EXPECT_TRUE(FailsWith(
      scheduler().matchmaker().CheckLaunch(RequestOf("", "call { launch { local: 2048 } }")),
      "no device can launch this"));
}

TEST_F(Placement, AnOldWorkerGetsNoStepWhoseZeroingItWouldSkip) {
  AddKernel("step", "");
  AddDevice("a/cpu0", "runtimes { driver: '0.1.0' }");
  Submit("fused", "kernels: 'step' call { steps { bindings { same_as: 0 zeroed: true } } }");
  EXPECT_THAT(Rejection("fused", "a/cpu0"), HasSubstr("upgrade it"));
}

TEST_F(Placement, SelectorsTestPropertiesLabelsAndCapabilities) {
  AddDevice("a/cpu0", "labels { key: 'rack' value: '12' } runtimes { capabilities: 'fp64' }");
  const auto holds = [&](const std::string& selector) {
    Must(Selector::Parse(selector));
    return !scheduler()
                .explainer()
                .DryRun(RequestOf("", "require: '" + selector + "'"), now())
                .chosen()
                .empty();
  };
  for (const char* yes : {"KIND=CPU", " kind = gpu|cpu , fp64,", "memory>=3GiB", "rack>9", "!fp16",
                          "worker=a", "device=a/cpu0", "api=opencl", "room!=7"}) {
    EXPECT_TRUE(holds(yes)) << yes;
  }
  for (const char* no : {"kind!=cpu", "memory>=4GiB", "rack<9", "fp16", "fp64,room=7", "room<7"}) {
    EXPECT_FALSE(holds(no)) << no;
  }
  EXPECT_TRUE(FailsWith(Selector::Parse("gpu"), "write kind=gpu"));
  EXPECT_TRUE(FailsWith(Selector::Parse("kind=tpu"), "cpu, gpu or fpga"));
  EXPECT_TRUE(FailsWith(Selector::Parse("memory>lots"), "such as 8GiB"));
}

TEST_F(Placement, APreferredDeviceIsUsedEvenIfSlowAndBusy) {
  AddTaught("a/cpu0", 1);
  AddTaught("b/cpu0", 50);
  Submit("1", "prefer: 'worker=b'");
  Submit("2", "prefer: 'worker=b'");
  EXPECT_EQ(Where("1"), "b/cpu0");
  EXPECT_EQ(Where("2"), "");
  Report("1");
  EXPECT_EQ(Where("2"), "b/cpu0");
}

TEST_F(Placement, FallsThroughThePreferencesAndSaysWhy) {
  AddTaught("a/cpu0", 1);
  AddDevice("b/cpu0", "state: QUARANTINED state_reason: 'a probe failed'");
  AddTaught("c/cpu0", 9);
  Submit("j", "prefer: ['kind=fpga', 'worker=b', 'worker=c']");
  EXPECT_EQ(Where("j"), "c/cpu0");
  EXPECT_THAT(Explain("j")[0].fallback(), HasSubstr("kind=fpga is absent"));
  EXPECT_THAT(Explain("j")[0].fallback(), HasSubstr("quarantined: a probe failed"));
  Report("j", kCrash);
  EXPECT_EQ(Where("j"), "a/cpu0");
  EXPECT_THAT(Explain("j")[1].fallback(), HasSubstr("attempt 1 on c/cpu0 ended: it crashed"));
}

TEST_F(Placement, AFaultyKernelGetsThreeAttemptsAndALostWorkerUsesNone) {
  Submit("j");
  for (int i = 0; i < 5; ++i) {
    AddDevice("a/cpu0");
    Lose("a");
  }
  AddDevice("a/cpu0");
  for (int i = 0; i < 3; ++i) Report("j", kCrash);
  EXPECT_EQ(Job("j").state(), v1::Job::FAILED);
  EXPECT_EQ(Job("j").attempts(), 8);
}

TEST_F(Placement, ACompileErrorIsTriedOnlyOnAnotherCompiler) {
  AddDevice("a/cpu0", "name: 'twin'");
  AddDevice("b/cpu0", "name: 'twin'");
  AddDevice("c/cpu0", "compute_units: 1");
  Submit("j");
  Report("j", "failure { kind: BUILD }");
  EXPECT_EQ(Where("j"), "c/cpu0");
  Report("j", "failure { kind: BUILD log: 'k.cl:3: error' }");
  EXPECT_EQ(Job("j").failure().log(), "k.cl:3: error");
}

TEST_F(Placement, TheDeviceTimeoutCountsOnlyWhileNoDeviceIsEligible) {
  AddTaught("a/cpu0", 1000);
  Submit("long");
  Submit("j", "device_timeout_seconds: 30");
  Pass(absl::Seconds(100));
  Lose("a");
  Pass(absl::Seconds(29));
  EXPECT_EQ(Job("j").state(), v1::Job::PENDING);
  Pass(absl::Seconds(2));
  EXPECT_EQ(Job("j").failure().kind(), v1::Failure::NO_DEVICE);
  EXPECT_EQ(Explain("j").at(0).verdict(), v1::Decision::NO_DEVICE);
  EXPECT_EQ(Job("long").state(), v1::Job::PENDING);
}

TEST_F(Placement, AReportOfAnEarlierAttemptDoesNotCount) {
  AddDevice("a/cpu0");
  Submit("j");
  Report("j", kCrash);
  v1::Transaction late;
  schema::AddPut(late, schema::kReport, "default/j",
                 testing::Proto<v1::Report>("attempt { term: 1 number: 1 }"));
  Apply(late);
  EXPECT_EQ(Job("j").state(), v1::Job::RUNNING);
  EXPECT_EQ(space().Find(schema::kReport, "default/j"), nullptr);
}

TEST_F(Placement, AJobIsCancelledWhenItsClientsLeaseEnds) {
  AddDevice("a/cpu0");
  Submit("j", "", Must(space().GrantLease(absl::Seconds(5), now())));
  Pass(absl::Seconds(6));
  EXPECT_EQ(Job("j").state(), v1::Job::CANCELLED);
  EXPECT_EQ(Where("j"), "");
}

TEST_F(Placement, ANewBrokerAdoptsTheAttemptsThatItFinds) {
  AddDevice("a/cpu0");
  Submit("running");
  Submit("waiting");
  MakeDurable();
  Crash();
  Report("running");
  EXPECT_EQ(Explain("running").at(0).attempt().term(), 1);
  EXPECT_EQ(Job("running").attempts(), 1);
  EXPECT_EQ(Explain("waiting").at(0).attempt().term(), 2);
}

TEST_F(Placement, ADryRunGivesTheDecisionThatASubmissionGets) {
  for (int i = 0; i < 30; ++i) {
    AddTaught("w" + std::to_string(i) + "/cpu0", 40 - i, i < 10 ? "kind: FPGA" : "");
  }
  const v1::Decision dry =
      scheduler().explainer().DryRun(RequestOf("j", "require: 'kind=cpu'"), now());
  Submit("j", "require: 'kind=cpu'");
  v1::Decision real = Explain("j").at(0);
  real.clear_attempt();
  EXPECT_EQ(real.DebugString(), dry.DebugString());
  EXPECT_EQ(real.chosen(), "w29/cpu0");
  EXPECT_EQ(real.candidates_size(), 16);
  ASSERT_EQ(real.omitted_size(), 2);
  EXPECT_EQ(real.omitted(0).devices(), 4);
  EXPECT_EQ(real.omitted(1).rejected(), "the job requires kind=cpu");
  EXPECT_EQ(real.omitted(1).devices(), 10);
}

TEST_F(Placement, ADeviceThatJoinsTakesPartOfTheBacklog) {
  AddTaught("a/cpu0", 0.002);
  for (int i = 0; i < 1000; ++i) Submit(std::to_string(i));
  EXPECT_LE(Assignments().size(), 8);
  AddDevice("b/cpu0");
  EXPECT_EQ(Assignments().back().device(), "b/cpu0");
}

TEST_F(Placement, AfterARestartNoDeviceWaitsForAnAbsentClient) {
  AddDevice("a/cpu0");
  const uint64_t lease = Must(space().GrantLease(absl::Seconds(30), now()));
  Submit("assigned", "", lease);
  Submit("queued", "", lease);
  Submit("detached");
  MakeDurable();
  Crash();
  EXPECT_EQ(Where("assigned"), "a/cpu0") << "it may be running, and is adopted";

  v1::Transaction ask;
  schema::AddPut(ask, schema::kTransfer, KeyOf("assigned"), v1::Transfer());
  Apply(ask);
  EXPECT_EQ(Where("detached"), "a/cpu0");
  Report("detached");
  EXPECT_THAT(Assignments(), ::testing::IsEmpty());
  EXPECT_THAT(Explain("queued").back().reason(), HasSubstr("its client has not returned"));

  Submit("queued", "", Must(space().GrantLease(absl::Seconds(30), now())));
  EXPECT_EQ(Where("queued"), "a/cpu0");
}

}  // namespace
}  // namespace encke::broker
