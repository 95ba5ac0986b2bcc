// Contexts whose workers and broker are killed, stopped and drained.
#include <csignal>
#include <deque>

#include "tests/client/context_pool.h"

namespace encke::client {
namespace {

using testing::FailsWith;
using testing::Must;

constexpr uint32_t kSteps = 20'000;
constexpr size_t kMixed = 1024;

class RecoveryTest : public ContextPoolTest {
 protected:
  RecoveryTest() { Must(pool_.StartWorker("one")); }

  // Runs the loop on an array of this size. Each fault comes once its step has ended, with later
  // steps in flight. The result must be exact.
  void RunLoop(Context& context, size_t size,
               const std::map<uint32_t, std::function<void()>>& faults) {
    Numbers expected = CountUp(size);
    const DeviceArray u = Must(context.Upload(Array::View(expected)));
    std::deque<Event> events;
    constexpr uint32_t kAhead = 500;
    for (uint32_t number = 0; number < kSteps; ++number) {
      events.push_back(Must(context.Launch(Mix(u, kMixed, number))));
      MixIn(std::span(expected).first(kMixed), number);
      if (events.size() <= kAhead) continue;
      if (const auto fault = faults.find(number - kAhead); fault != faults.end()) {
        Must(events.front().Wait(InTwoMinutes()));
        fault->second();
      }
      events.pop_front();
      // A replay must agree with these reads.
      if (number % 4001 == 0) {
        ASSERT_EQ(ReadNumbers(context, Must(u.Slice(5, 1))), Numbers{expected[5]});
      }
    }
    EXPECT_TRUE(ReadNumbers(context, u) == expected);
  }

  void AwaitNewDevice(const Context& context, const std::string& worker) {
    Await("the context to be on " + worker, [&] { return WorkerOf(context) == worker; });
  }
};
INSTANTIATE_TEST_SUITE_P(, RecoveryTest, ::testing::Bool(), PathName);

TEST_P(RecoveryTest, ALoopSurvivesItsOnlyWorkerAndGoesOnWhenOneReturnsOrJoins) {
  Context context = Open();
  const auto replace = [&](const std::string& killed, const std::string& started) {
    return [&, killed, started] {
      pool_.KillWorker(killed);
      Await("the context to wait",
            [&] { return RecordOf(context.id()).state() == v1::Context::WAITING; });
      Must(pool_.StartWorker(started));
    };
  };
  RunLoop(context, kMixed, {{5000, replace("one", "one")}, {12'000, replace("one", "two")}});
  EXPECT_EQ(context.statistics().recoveries, 2);
  EXPECT_GT(context.statistics().checkpoints, 0);
}

TEST_P(RecoveryTest, ALoopSurvivesALossDuringACheckpointAndAnotherDuringTheRecovery) {
  Context context = Open({.prefer = {"worker=one", "worker=two"}});
  const auto lose_twice = [&] {
    Must(pool_.StartWorker("two"));
    Must(pool_.StartWorker("three"));
    // The drain calls for a checkpoint, which the stopped worker cannot finish.
    pool_.worker("one").process().Signal(SIGSTOP);
    Must(client_.Drain("one"));
    pool_.KillWorker("one");
    AwaitNewDevice(context, "two");
    pool_.KillWorker("two");
  };
  RunLoop(context, 8 << 20, {{9000, lose_twice}});
  EXPECT_EQ(WorkerOf(context), "three");
  EXPECT_EQ(context.statistics().recoveries, 2);
}

TEST_P(RecoveryTest, ALoopLeavesAWorkerThatIsStoppedPastItsLease) {
  Context context = Open();
  const auto stop = [&] {
    Must(pool_.StartWorker("two"));
    pool_.worker("one").process().Signal(SIGSTOP);
  };
  // It wakes up with commands of the old epoch in its socket.
  const auto wake = [&] { pool_.worker("one").process().Signal(SIGCONT); };
  RunLoop(context, kMixed, {{5000, stop}, {12'000, wake}});
  EXPECT_EQ(WorkerOf(context), "two");
  EXPECT_EQ(context.statistics().recoveries, 1);
}

TEST_P(RecoveryTest, ADrainMovesItWithoutRepeatingALaunch) {
  std::optional<Context> context = Open({.id = "moved"});
  const auto drain = [&] {
    Must(pool_.StartWorker("two"));
    Must(client_.Drain("one"));
    AwaitNewDevice(*context, "two");
  };
  RunLoop(*context, 1 << 20, {{9000, drain}});
  context.reset();
  const v1::Context record = RecordOf("moved");
  EXPECT_EQ(record.launches(), kSteps);
  EXPECT_EQ(record.moves(), 1);
  EXPECT_EQ(record.recoveries(), 0);
}

TEST_P(RecoveryTest, ItOutlivesARestartOfTheBrokerAndCanRecoverAfterwards) {
  Context context = Open();
  const auto restart = [&] {
    Must(pool_.RestartBroker());
    Must(pool_.StartWorker("two"));
    EXPECT_EQ(context.statistics().recoveries, 0);
  };
  RunLoop(context, kMixed,
          {{3000, [&] { pool_.KillBroker(); }}, {6000, restart}, {12'000, [&] {
                                                                    pool_.KillWorker("one");
                                                                  }}});
  EXPECT_EQ(WorkerOf(context), "two");
  EXPECT_EQ(context.statistics().recoveries, 1);
}

TEST_P(RecoveryTest, AReplayThatContradictsAReadIsAnErrorUnlessThatIsAllowed) {
  Context exact = Open();
  Context approximate = Open({.replay = Replay::kApproximate});
  std::vector<DeviceArray> arrays;
  for (Context* context : {&exact, &approximate}) {
    const DeviceArray& u = arrays.emplace_back(Must(context->Zeros<uint64_t>({1})));
    Must(context->Launch(Request(Load("where")).Global({1}).Arg("u", u)));
    Must(context->Read(u, InTwoMinutes()));
  }
  pool_.KillWorker("one");
  Must(pool_.StartWorker("one"));
  const absl::Status status = exact.Read(arrays[0], InTwoMinutes()).status();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_TRUE(FailsWith(exact.Resume(), "replay gave other values"));
  Must(approximate.Read(arrays[1], InTwoMinutes()));
}

TEST_P(RecoveryTest, AReplayPrintsNothingTwice) {
  std::string printed;
  Context context = Open({.on_print = [&](std::string_view text) { printed += text; }});
  const Kernel say = Load("say");
  for (const int number : {1, 2}) {
    Must(context.Launch(Request(say).Global({1}).Arg("number", number)));
    Must(context.Finish(InTwoMinutes()));
    pool_.KillWorker("one");
    Must(pool_.StartWorker("one"));
  }
  EXPECT_EQ(printed, "line 1\nline 2\n");
}

}  // namespace
}  // namespace encke::client
