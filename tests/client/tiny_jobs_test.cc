// Tiny jobs that queue on a device, which its worker runs in batches.
#include "tests/client/context_pool.h"

namespace encke::client {
namespace {

using testing::Must;

class TinyJobsTest : public ContextPoolTest {
 protected:
  static constexpr uint32_t kJobs = 1500;
  // By now the kernel has been measured, so this job is in a batch.
  static constexpr uint32_t kOdd = 1200;

  TinyJobsTest() { Must(pool_.StartWorker("one")); }

  // With an id, a job always goes through the broker.
  std::vector<Result> RunAll(const std::function<Request(uint32_t)>& request_of) {
    std::vector<Request> requests;
    requests.reserve(kJobs);
    for (uint32_t i = 0; i < kJobs; ++i) requests.push_back(request_of(i).Id(absl::StrCat(i)));
    std::vector<Result> results;
    for (const Job& job : client_.SubmitAll(requests)) {
      results.push_back(Must(job.Wait(InTwoMinutes())));
    }
    return results;
  }
};
INSTANTIATE_TEST_SUITE_P(, TinyJobsTest, ::testing::Values(false), PathName);

TEST_P(TinyJobsTest, EachGetsItsOwnOutputsAndWhatItPrinted) {
  const Kernel say_if = Load("say_if");
  const std::vector<Result> results = RunAll([&](uint32_t i) {
    return Request(say_if).Global({1}).Arg("u", Array::Of(Numbers{i})).Arg("when", kOdd + 1);
  });
  for (uint32_t i = 0; i < kJobs; ++i) {
    EXPECT_EQ(Must(results[i].Get<uint32_t>("u"))[0], i + 1);
    EXPECT_EQ(results[i].job.printed(), i == kOdd ? "now\n" : "");
  }
}

TEST_P(TinyJobsTest, OneThatCrashesCostsTheOthersNoAttempt) {
  const Kernel crash = Load("crash");
  const std::vector<Result> results = RunAll([&](uint32_t i) {
    const uint64_t far = i == kOdd ? uint64_t{1} << 44 : 1;
    return Request(crash).Global({1}).Arg("u", Array::Of(Numbers{i, 0})).Arg("far", far);
  });
  EXPECT_EQ(results[kOdd].job.failure().kind(), v1::Failure::CRASH);
  for (uint32_t i = 0; i < kJobs; ++i) {
    if (i == kOdd) continue;
    EXPECT_TRUE(std::ranges::equal(Must(results[i].Get<uint32_t>("u")), Numbers{i, 1}));
    const v1::Explanation explained = Must(client_.Explain(absl::StrCat(i)));
    for (const v1::Decision& attempt : explained.decisions()) {
      EXPECT_NE(attempt.failure().kind(), v1::Failure::CRASH);
    }
  }
}

}  // namespace
}  // namespace encke::client
