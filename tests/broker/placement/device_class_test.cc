// Pools so large that devices are evaluated, and partly planned, a device class at a time.
#include <set>

#include "proto/schema.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

class DeviceClasses : public ::testing::Test, public SimulatedPool {
 protected:
  static std::string Id(const std::string& make, int number) {
    return absl::StrCat(make, number < 10 ? "0" : "", number, "/cpu0");
  }

  void AddMake(const std::string& make, int count, double seconds, const std::string& text = "") {
    for (int i = 0; i < count; ++i) {
      AddDevice(Id(make, i), absl::StrCat("name: '", make, "' ", text));
      Teach(Id(make, i), seconds);
    }
  }

  // So that no device is due for a trial.
  void TryEveryDevice() {
    for (const auto& [id, device] : scheduler().pool().devices()) {
      const std::string& worker = device.description.worker();
      Submit(worker, "require: 'worker=" + worker + "'");
      Report(worker);
    }
  }

  size_t BusyOf(const std::string& make) const {
    std::set<std::string> busy;
    for (const v1::JobAssignment& assignment : Assignments()) {
      if (assignment.device().starts_with(make)) busy.insert(assignment.device());
    }
    return busy.size();
  }

  void SubmitMany(int count) {
    for (int i = 0; i < count; ++i) Submit(std::to_string(submitted_++));
  }

  int submitted_ = 0;
};

TEST_F(DeviceClasses, ADecisionAccountsForEveryDevice) {
  AddMake("a", 40, 1);
  AddMake("b", 30, 1, "kind: GPU");
  TryEveryDevice();
  EXPECT_EQ(scheduler().pool().device_classes().size(), 2);
  Submit("j", "require: 'kind=cpu'");
  const v1::Decision decision = Explain("j").at(0);
  EXPECT_EQ(decision.reason(), "the earliest predicted finish");
  EXPECT_EQ(decision.candidates_size(), 16);
  ASSERT_EQ(decision.omitted_size(), 2);
  EXPECT_EQ(decision.omitted(0).devices(), 24);
  EXPECT_EQ(decision.omitted(1).rejected(), "the job requires kind=cpu");
  EXPECT_EQ(decision.omitted(1).devices(), 30);

  Submit("none", "require: 'fp64'");
  EXPECT_THAT(Job("none").blocked(), ::testing::HasSubstr("a00/cpu0 and 39 like it: the job"));
}

TEST_F(DeviceClasses, AJobCanSelectOneMemberByHowItDiffers) {
  AddMake("a", 40, 1);
  AddDevice(Id("a", 33), "name: 'a' labels { key: 'Rack' value: '7' }");
  AddDevice(Id("a", 35), "name: 'a' memory_bytes: 4000000001");
  AddDevice(Id("a", 37), "name: 'a' runtimes { max_buffer_bytes: 1000000001 }");
  ASSERT_EQ(scheduler().pool().device_classes().size(), 1);
  const std::map<std::string, int> wanted = {
      {"require: 'worker=a29'", 29},
      {"prefer: 'device=a31/cpu0'", 31},
      {"require: 'rack=7'", 33},
      {"require: 'memory>4000000000'", 35},
      {"call { bindings { buffer { size_bytes: 1000000001 } } }", 37}};
  for (const auto& [text, number] : wanted) {
    Submit(std::to_string(number), text);
    EXPECT_EQ(Where(std::to_string(number)), Id("a", number)) << text;
  }
}

TEST_F(DeviceClasses, AMemberThatFailedAJobOrIsDrainedDoesNotGetIt) {
  AddMake("a", 20, 1);
  TryEveryDevice();
  v1::Transaction drain;
  schema::AddPut(drain, schema::kDrain, "a00", v1::Device());
  Apply(drain);
  Submit("j");
  EXPECT_EQ(Where("j"), Id("a", 1));
  Report("j", "failure { kind: CRASH }");
  EXPECT_EQ(Where("j"), Id("a", 2));
}

TEST_F(DeviceClasses, EveryMemberGetsWorkAndTheLastToFinishGetsTheNext) {
  SubmitMany(100);
  AddMake("a", 60, 1);
  EXPECT_EQ(BusyOf("a"), 60);
  ASSERT_EQ(Where("59"), Id("a", 59));
  Report("59");
  EXPECT_EQ(Where("60"), Id("a", 59));
  Lose("a58");
  Report("60");
  EXPECT_EQ(Where("58"), Id("a", 59));
}

TEST_F(DeviceClasses, SlowDevicesGetOnlyWhatTheFastWouldFinishLater) {
  AddMake("fast", 40, 1);
  AddMake("slow", 20, 4.5);
  TryEveryDevice();
  // The fast devices do about three and a half rounds of 40 before a slow one has done a job.
  SubmitMany(135);
  EXPECT_EQ(BusyOf("fast"), 40);
  EXPECT_EQ(BusyOf("slow"), 0);
  SubmitMany(65);
  EXPECT_EQ(BusyOf("slow"), 20);
}

TEST_F(DeviceClasses, AWaitIsPredictedFromTheWholeClass) {
  AddMake("a", 50, 1);
  SubmitMany(1051);
  const v1::Decision wait = Explain("1050").back();
  EXPECT_EQ(wait.verdict(), v1::Decision::BUSY);
  EXPECT_NEAR(wait.candidates(0).predicted().wait(), 21, 1);
}

TEST_F(DeviceClasses, AJobGoesToTheMemberThatHasItsKernelBuilt) {
  for (int i = 0; i < 40; ++i) AddDevice(Id("a", i), "name: 'a'");
  Submit("first", "require: 'worker=a38'");
  Complete("first", 0.001);
  Submit("second");
  EXPECT_EQ(Where("second"), Id("a", 38));
}

TEST_F(DeviceClasses, JobsOfALongBacklogKeepTheirRequests) {
  const uint64_t client = LeaseOf("client");
  SubmitMany(4200);
  Submit("attached", "kernel_name: 'mine'", client);
  Submit("impatient", "device_timeout_seconds: 1");
  Submit("urgent", "priority: 1");
  EXPECT_EQ(Job("attached").kernel_name(), "mine");
  Lose("client");
  EXPECT_EQ(Job("attached").state(), v1::Job::CANCELLED);
  EXPECT_EQ(Job("attached").kernel_name(), "mine");
  Pass(absl::Seconds(2));
  EXPECT_EQ(Job("impatient").failure().kind(), v1::Failure::NO_DEVICE);
  MakeDurable();
  Crash();
  AddDevice("a/cpu0");
  Report("urgent");
  EXPECT_EQ(Job("urgent").state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Where("0"), "a/cpu0");
}

}  // namespace
}  // namespace encke::broker
