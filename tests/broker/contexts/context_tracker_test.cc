// Reservations on the real space and scheduler, with the test as their clients and workers.
#include <random>

#include "broker/contexts/context_record.h"
#include "broker/contexts/reserve_request.h"
#include "proto/assignment.h"
#include "proto/failure.h"
#include "tests/broker/simulated_pool.h"

namespace encke::broker {
namespace {

using ::testing::HasSubstr;
using testing::Proto;

class ContextTrackerTest : public ::testing::Test {
 protected:
  v1::Context Record(const std::string& id) const {
    return FindContext(pool_.space(), SimulatedPool::KeyOf(id)).value_or(v1::Context());
  }
  void Store(const v1::Context& context) {
    v1::Transaction transaction;
    AddContext(context, transaction);
    pool_.Apply(transaction);
  }
  // Asks for the next epoch. `text` overrides the fields of an ordinary request.
  void Reserve(const std::string& id, const std::string& text = "") {
    auto request = Proto<v1::ReserveRequest>(R"(holder: "h" revision: 1 needs { bytes: 1000
        kernels { hash: "k" launch { global: 4096 } workload { work_items: 4096 } } })");
    request.MergeFrom(Proto<v1::ReserveRequest>(text));
    request.set_id(id);
    request.set_epoch(Record(id).request().epoch() + 1);
    const v1::Reading reading;
    Store(WithRequest(
        FindContext(pool_.space(), SimulatedPool::KeyOf(id)), std::string(schema::kDefaultUser),
        request, [&](const std::string&) { return &reading; }, pool_.now()));
  }
  // Writes a tuple as the worker of that epoch would.
  template <typename Body>
  void Answer(const char* type, const std::string& id, uint64_t epoch, const Body& body) {
    v1::Transaction transaction;
    schema::AddPut(transaction, type, schema::ReservationKey(SimulatedPool::KeyOf(id), epoch),
                   body);
    pool_.Apply(transaction);
  }
  // The context has kept its device busy with launches of 10 ms for this long.
  void ReportBusy(const std::string& id, double seconds) {
    pool_.Pass(absl::Seconds(3));
    Answer(schema::kContextUsage, id, Record(id).reservation().epoch(),
           Proto<v1::ContextUsage>(absl::StrCat(
               "load: 1 kernel: 'k' workload { work_items: 4096 } launch_seconds: 0.01",
               " bytes: 1000 busy_seconds: ", seconds)));
  }

  SimulatedPool pool_;
};

TEST_F(ContextTrackerTest, ItWaitsForADeviceAndThenGetsTheFastest) {
  Reserve("early");
  EXPECT_EQ(Record("early").state(), v1::Context::WAITING);
  EXPECT_FALSE(Record("early").blocked().empty());
  pool_.AddDevice("slow/cpu0");
  EXPECT_EQ(Record("early").device(), "slow/cpu0");
  pool_.AddDevice("fast/cpu0");
  pool_.Teach("slow/cpu0", 0.01);
  pool_.Teach("fast/cpu0", 0.001);
  Reserve("late");
  EXPECT_EQ(Record("late").device(), "fast/cpu0");
}

TEST_F(ContextTrackerTest, AMoveIsAdvisedOnlyIfItRepays) {
  pool_.AddDevice("a/cpu0");
  pool_.Teach("a/cpu0", 0.01);
  Reserve("c");
  pool_.AddDevice("b/cpu0");
  pool_.Teach("b/cpu0", 0.009);
  ReportBusy("c", 100);
  EXPECT_EQ(Record("c").reservation().move_reason(), "");
  pool_.AddDevice("fast/cpu0");
  pool_.Teach("fast/cpu0", 0.001);
  ReportBusy("c", 103);
  EXPECT_THAT(Record("c").reservation().move_reason(), HasSubstr("on fast/cpu0"));
  EXPECT_EQ(Record("c").state(), v1::Context::ACTIVE) << "only its client can move it";
  Reserve("c", "moves: 1");
  EXPECT_EQ(Record("c").device(), "fast/cpu0");
  EXPECT_THAT(Record("c").decisions(1).fallback(), HasSubstr("it moves from a/cpu0"));
}

TEST_F(ContextTrackerTest, ItMovesToALikeDeviceOnlyToEscapeOtherWork) {
  pool_.AddDevice("a/cpu0", "name: 'twin'");
  pool_.Teach("a/cpu0", 0.01);
  Reserve("c");
  pool_.AddDevice("b/cpu0", "name: 'twin'");
  pool_.Teach("b/cpu0", 0.004);
  ReportBusy("c", 100);
  EXPECT_EQ(Record("c").reservation().move_reason(), "");
  Reserve("neighbour", "require: 'worker=a'");
  ReportBusy("c", 103);
  EXPECT_THAT(Record("c").reservation().move_reason(), HasSubstr("on b/cpu0"));
}

TEST_F(ContextTrackerTest, ARecoveryPrefersHardwareLikeThatWhichWasLost) {
  pool_.AddDevice("a/cpu0", "name: 'twin'");
  Reserve("c");
  pool_.AddDevice("b/cpu0", "name: 'twin'");
  pool_.AddDevice("fast/cpu0", "compute_units: 64");
  pool_.Lose("a");
  EXPECT_EQ(Record("c").reservation().ended().kind(), v1::Failure::WORKER_LOST);
  Reserve("c", "ended { kind: WORKER_LOST }");
  EXPECT_EQ(Record("c").device(), "b/cpu0");
}

TEST_F(ContextTrackerTest, ItReturnsToALostWorkerOnlyOnceThatMustBeAlive) {
  pool_.AddDevice("a/cpu0");
  pool_.AddDevice("b/cpu0");
  Reserve("c", "prefer: 'worker=a'");
  Reserve("c",
          "prefer: 'worker=a' ended { kind: WORKER_LOST } "
          "failed { device: 'a/cpu0' kind: WORKER_LOST }");
  ReportBusy("c", 1);
  EXPECT_EQ(Record("c").device(), "b/cpu0");
  EXPECT_EQ(Record("c").reservation().move_reason(), "");
  pool_.Pass(absl::Seconds(15));
  ReportBusy("c", 2);
  EXPECT_THAT(Record("c").reservation().move_reason(), HasSubstr("worker=a"));
}

TEST_F(ContextTrackerTest, ItStaysOnItsPortWhereItsSourceDidNotBuild) {
  pool_.AddDevice("a/gpu0", "kind: GPU runtimes { api: API_CUDA max_group_size: 1024 }");
  pool_.AddKernel("k", "", "port { program { api: API_CUDA } }");
  Reserve("c", "failed { device: 'a/gpu0' kind: BUILD }");
  ASSERT_TRUE(Record("c").reservation().ported());
  ReportBusy("c", 1);
  EXPECT_EQ(Record("c").reservation().move_reason(), "");
}

TEST_F(ContextTrackerTest, AJobIsExpectedToWaitOneLaunchBehindABusyContext) {
  pool_.AddDevice("a/cpu0");
  Reserve("c");
  ReportBusy("c", 1);
  EXPECT_DOUBLE_EQ(pool_.scheduler().pool().devices().at("a/cpu0").WaitForContexts(), 0.01);
}

// Workers come, go and answer late, the broker crashes, and clients ask again.
TEST_F(ContextTrackerTest, OnlyTheLatestEpochOfAnOpenContextIsEverAssigned) {
  std::mt19937 random(1);
  const std::vector<std::string> ids = {"p", "q", "r"};
  int stale_answers = 0;
  for (int step = 0; step < 1500; ++step) {
    const std::string worker = absl::StrCat("w", random() % 3);
    const std::string& id = ids[random() % ids.size()];
    v1::Context context = Record(id);
    const uint64_t epoch = context.reservation().epoch();
    const uint32_t choice = random() % 16;
    if (choice < 4) pool_.AddDevice(worker + "/cpu0");
    if (choice == 4) pool_.Lose(worker);
    if (choice == 5) pool_.MakeDurable();
    if (choice == 6 && random() % 8 == 0) pool_.Crash();
    if (choice == 7 && IsReserved(context)) {
      Close(std::nullopt, pool_.now(), context);
      Store(context);
    }
    if (choice >= 8 && choice < 12) Reserve(id);
    if (choice >= 12 && epoch > 1) {
      ++stale_answers;
      Answer(schema::kReport, id, epoch - 1, schema::FailedReport(v1::Failure::CRASH, "old"));
      Answer(schema::kContextUsage, id, epoch - 1, Proto<v1::ContextUsage>("launches: 5"));
      ASSERT_EQ(Record(id).DebugString(), context.DebugString()) << "step " << step;
    }
    std::vector<std::string> assigned;
    for (const auto& tuple : pool_.AssignmentTuples()) assigned.push_back(tuple->key());
    std::vector<std::string> expected;
    for (const std::string& each : ids) {
      const v1::Context now = Record(each);
      if (now.state() != v1::Context::ACTIVE) continue;
      expected.push_back(schema::ReservationKey(KeyOf(now), now.request().epoch()));
    }
    ASSERT_THAT(assigned, ::testing::UnorderedElementsAreArray(expected)) << "step " << step;
  }
  EXPECT_GT(stale_answers, 100);
}

}  // namespace
}  // namespace encke::broker
