// Short jobs that go straight to a device, which should differ from others in nothing but speed.
#include <csignal>

#include "tests/client/context_pool.h"

namespace encke::client {
namespace {

using testing::FailsWith;
using testing::Must;

class DirectJobsTest : public ContextPoolTest {
 protected:
  DirectJobsTest() { Must(pool_.StartWorker("one")); }

  Request Shift(uint32_t first) const {
    return Request(shift_).Global({64}).Arg("in", Array::Of(CountUp(64, first))).Like("out", "in");
  }
  static void ExpectShifted(const Result& result, uint32_t first) {
    EXPECT_TRUE(std::ranges::equal(Must(result.Get<uint32_t>("out")), CountUp(64, first + 1)));
  }
  // Returns the first result that did not pass through the broker.
  Result RunUntilDirect(const Request& request) {
    for (const absl::Time deadline = InTwoMinutes();;) {
      Result result = Must(client_.Run(request, deadline));
      if (!result.job.reservation().empty()) return result;
    }
  }

  Kernel shift_ = Load("shift");
};
INSTANTIATE_TEST_SUITE_P(, DirectJobsTest, ::testing::Bool(), PathName);

TEST_P(DirectJobsTest, TheyKeepTheirIdsAndRecords) {
  const Result result = RunUntilDirect(Shift(3));
  ExpectShifted(result, 3);
  const v1::Job record = Must(client_.GetJob(result.job.id()));
  EXPECT_EQ(record.state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(record.device(), result.job.device());
  EXPECT_EQ(record.kernel_name(), "shift");
  EXPECT_GT(record.times().run(), 0);
  EXPECT_FALSE(Must(client_.Explain(record.id())).decisions().empty());

  const size_t before = Must(client_.ListJobs()).size();
  std::vector<Request> requests;
  requests.reserve(1000);
  for (uint32_t first = 0; first < 1000; ++first) requests.push_back(Shift(first));
  const std::vector<Job> jobs = client_.SubmitAll(requests);
  for (uint32_t first = 0; first < 1000; ++first) {
    ExpectShifted(Must(jobs[first].Wait(InTwoMinutes())), first);
  }
  EXPECT_EQ(Must(client_.ListJobs()).size(), before + 1000);
}

TEST_P(DirectJobsTest, ACrashFailsItsOwnJobAloneAndAsTheBrokerWould) {
  const Kernel crash = Load("crash");
  const auto poke = [&](uint64_t far) {
    return Request(crash).Global({1}).Zeros("u", {2}).Arg("far", far);
  };
  RunUntilDirect(poke(1));
  const std::vector<Job> jobs =
      client_.SubmitAll(std::vector{poke(0), poke(uint64_t{1} << 44), poke(1)});
  EXPECT_EQ(Must(Must(jobs[0].Wait(InTwoMinutes())).Get<uint32_t>("u"))[0], 1);
  EXPECT_EQ(Must(jobs[1].Wait(InTwoMinutes())).job.failure().kind(), v1::Failure::CRASH);
  EXPECT_EQ(Must(Must(jobs[2].Wait(InTwoMinutes())).Get<uint32_t>("u"))[1], 1);
}

TEST_P(DirectJobsTest, OneThatTurnsOutEndlessCanBeCancelled) {
  const Kernel spin = Load("spin");
  const auto spin_from = [&](uint32_t first) {
    return Request(spin).Global({1}).Arg("u", Array::Of(Numbers{first, 0}));
  };
  RunUntilDirect(spin_from(12345));
  const Job endless = Must(client_.Submit(spin_from(0)));
  endless.Cancel();
  EXPECT_EQ(Must(endless.Wait(InTwoMinutes())).job.state(), v1::Job::CANCELLED);
  const Job by_id = Must(client_.Submit(spin_from(0)));
  Must(client_.Cancel(by_id.id()));
  EXPECT_EQ(Must(by_id.Wait(InTwoMinutes())).job.state(), v1::Job::CANCELLED);
  ExpectShifted(Must(client_.Run(Shift(1), InTwoMinutes())), 1);
}

TEST_P(DirectJobsTest, TheyLeaveAWorkerThatIsDrainedStoppedOrKilled) {
  const std::vector<std::function<void(const std::string&)>> faults = {
      [&](const std::string& name) { Must(client_.Drain(name)); },
      [&](const std::string& name) { pool_.worker(name).process().Signal(SIGSTOP); },
      [&](const std::string& name) { pool_.KillWorker(name); }};
  std::string worker = "one";
  for (const auto& fault : faults) {
    while (RunUntilDirect(Shift(0)).job.worker() != worker) {
    }
    const std::string next = worker + "-next";
    Must(pool_.StartWorker(next));
    fault(std::exchange(worker, next));
    for (uint32_t first = 0; first < 100; ++first) {
      ExpectShifted(Must(client_.Run(Shift(first), InTwoMinutes())), first);
    }
  }
  EXPECT_EQ(RunUntilDirect(Shift(0)).job.worker(), worker);
}

TEST_P(DirectJobsTest, SharedArraysGiveTheSameResultsOnEveryPath) {
  constexpr size_t kSize = 1 << 18;
  const auto in = Must(SharedArray<uint32_t>::Zeros(kSize));
  const auto out = Must(SharedArray<uint32_t>::Zeros(kSize));
  // The kernel leaves the last element alone, so that it must come back as zero.
  Request request(shift_);
  request.Global({kSize - 1}).Arg("in", Array::View(in)).Like("out", "in");
  request.Out(Output::Into("out", out));
  int direct = 0;
  // Large arrays go direct only on one host.
  for (uint32_t first = 0; GetParam() ? first < 50 : direct < 10; ++first) {
    std::iota(in.begin(), in.end(), first);
    out[kSize - 1] = 5;
    direct += Must(client_.Run(request, InTwoMinutes())).job.reservation().empty() ? 0 : 1;
    Numbers expected = CountUp(kSize, first + 1);
    expected.back() = 0;
    ASSERT_TRUE(std::ranges::equal(out, expected)) << first;
    ASSERT_LT(first, 20'000);
  }
  EXPECT_TRUE(FailsWith(SharedArray<double>::Zeros(size_t{1} << 62), "large"));
}

}  // namespace
}  // namespace encke::client
