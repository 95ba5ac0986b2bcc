// Chains of jobs that the client fuses into sequences, which should change nothing but their speed.
#include <random>

#include "tests/client/context_pool.h"

namespace encke::client {
namespace {

using ::testing::HasSubstr;
using testing::Must;

class FusedChainsTest : public ContextPoolTest {
 protected:
  static constexpr size_t kSize = 64;

  FusedChainsTest() { Must(pool_.StartWorker("one")); }

  Request Shift(const Buffer& in, size_t count = kSize) const {
    return Request(shift_).Global({count}).Arg("in", in).Like("out", "in").Keep("out");
  }
  // Gives the job's buffer, and keeps no handle to the job.
  Buffer Submit(const Request& request, const std::string& kept = "out") {
    const Job job = Must(client_.Submit(request));
    ids_.push_back(job.id());
    return Must(job.Kept(kept));
  }
  Buffer ShiftOften(Buffer u, int times) {
    for (int i = 0; i < times; ++i) u = Submit(Shift(u));
    return u;
  }
  // A job makes it, so that it can be made again.
  Buffer CountFromOne() {
    Request request(shift_);
    request.Global({kSize}).Arg("in", Array::Of(CountUp(kSize))).Like("out", "in");
    return Submit(request.Keep("out"));
  }
  absl::StatusOr<Numbers> Get(const Buffer& buffer) {
    ENCKE_ASSIGN(const Array array,
                 client_.Get(buffer, std::nullopt, {.deadline = InTwoMinutes()}));
    ENCKE_ASSIGN(const auto numbers, array.As<uint32_t>());
    return Numbers(numbers.begin(), numbers.end());
  }
  std::vector<v1::Job> FusedJobs() {
    std::vector<v1::Job> jobs = Must(client_.ListJobs());
    std::erase_if(jobs, [](const v1::Job& job) { return job.placed_as().empty(); });
    return jobs;
  }
  // On a busy host a chain's first jobs may be slow, and it is then not fused.
  void RepeatUntilFused(const std::function<void()>& run_chain) {
    const size_t before = FusedJobs().size();
    for (const absl::Time deadline = InTwoMinutes(); FusedJobs().size() == before;) {
      ASSERT_LT(Now(), deadline);
      ids_.clear();
      run_chain();
    }
  }

  Kernel shift_ = Load("shift");
  std::vector<std::string> ids_;
};
INSTANTIATE_TEST_SUITE_P(, FusedChainsTest, ::testing::Values(false), PathName);

TEST_P(FusedChainsTest, TheirJobsKeepTheirIdsAndRecords) {
  RepeatUntilFused([&] {
    const Buffer end = ShiftOften(CountFromOne(), 1000);
    EXPECT_EQ(Must(Get(end)), CountUp(kSize, 1001));
    EXPECT_EQ(end.id(), ids_.back() + ":out");
  });
  for (const std::string& id : ids_) {
    const v1::Job job = Must(client_.GetJob(id));
    EXPECT_EQ(job.state(), v1::Job::SUCCEEDED);
    EXPECT_EQ(job.kernel_name(), "shift");
    EXPECT_EQ(job.device(), "one/cpu0");
  }
  const v1::Job fused = FusedJobs().at(0);
  EXPECT_GT(fused.times().run(), 0);
  EXPECT_THAT(Must(client_.Explain(fused.id())).decisions().at(0).reason(),
              HasSubstr("into job " + fused.placed_as()));
  EXPECT_TRUE(testing::FailsWith(Get(Buffer(fused.id() + ":out")), "released its buffers"));
  Await("the buffers to be freed", [&] { return Must(client_.ListBuffers()).empty(); });
}

TEST_P(FusedChainsTest, RandomChainsGiveWhatTheirJobsWouldOneByOne) {
  const Kernel add = Load("add");
  using Value = std::pair<Buffer, Numbers>;
  std::mt19937 random(20);
  const auto run_chain = [&] {
    std::deque<Value> recent = {{CountFromOne(), CountUp(kSize, 1)}};
    std::vector<Value> retained;
    for (int step = 0; step < 400; ++step) {
      const auto [last, x] = recent.back();
      const auto [other, y] = recent[random() % recent.size()];
      // Half of the elements stay as they began, which shows whether an array was zeroed.
      const size_t count = random() % 2 == 0 ? kSize : kSize / 2;
      Request request(add);
      request.Global({count}).Arg("in", last);
      Numbers sum(kSize);
      Numbers addend = y;
      if (random() % 4 == 0) {
        addend = CountUp(kSize, random() % 3);
        request.Arg("addend", Array::Of(addend));
      } else {
        request.Arg("addend", other);
      }
      if (const uint32_t choice = random() % 8; choice < 2) {
        request.Arg("sum", choice == 0 ? last : other);
        sum = choice == 0 ? x : y;
      } else {
        request.Like("sum", "in");
      }
      for (size_t i = 0; i < count; ++i) sum[i] += 3 * x[i] + addend[i];
      recent.emplace_back(Submit(request.Keep("sum"), "sum"), sum);
      if (random() % 3 == 0) {
        const auto number = static_cast<uint32_t>(random());
        Request mix = Request(mix_in_).Global({kSize}).Arg("number", number).Keep("u");
        recent.back().first = Submit(mix.Arg("u", recent.back().first), "u");
        MixIn(recent.back().second, number);
      }
      if (random() % 50 == 0) retained.push_back(recent.back());
      while (recent.size() > 1 + random() % 3) recent.pop_front();
    }
    retained.push_back(recent.back());
    for (const auto& [buffer, expected] : retained) EXPECT_EQ(Must(Get(buffer)), expected);
  };
  for (int chain = 0; chain < 5; ++chain) RepeatUntilFused(run_chain);
}

TEST_P(FusedChainsTest, ACrashFailsItsOwnJobAndThoseAfterIt) {
  const Kernel crash = Load("crash");
  const auto poke = [&](const Buffer& u, uint64_t far) {
    return Request(crash).Global({1}).Arg("u", u).Arg("far", far).Keep("u");
  };
  Buffer u = CountFromOne();
  for (int i = 1; i < 200; ++i) u = Submit(poke(u, i == 150 ? uint64_t{1} << 44 : 1), "u");
  const Result last = Must(client_.Run(poke(u, 1), InTwoMinutes()));
  EXPECT_THAT(last.job.failure().message(), HasSubstr(ids_[150]));
  EXPECT_EQ(Must(client_.GetJob(ids_[149])).state(), v1::Job::SUCCEEDED);
  EXPECT_EQ(Must(client_.GetJob(ids_[150])).failure().kind(), v1::Failure::CRASH);
  EXPECT_EQ(Must(client_.GetJob(ids_[151])).state(), v1::Job::FAILED);
}

TEST_P(FusedChainsTest, ARefusedJobFailsAllThoseAfterItAtOnce) {
  const Buffer wrong = Submit(Shift(ShiftOften(CountFromOne(), 100)).Arg("typo", 1));
  const std::string id = ids_.back();
  const absl::StatusOr<Numbers> end = Get(ShiftOften(wrong, 12'000));
  EXPECT_TRUE(testing::FailsWith(end, "never made: job " + id));
  EXPECT_TRUE(testing::FailsWith(end, "typo"));
}

TEST_P(FusedChainsTest, ADroppedInputLastsForTheJobsThatWereHeldBack) {
  const Kernel add = Load("add");
  const Buffer ones = Must(client_.Put(Array::Of(Numbers(kSize, 1))));
  Buffer u = CountFromOne();
  Numbers expected = CountUp(kSize, 1);
  for (int i = 0; i < 300; ++i) {
    Request request = Request(add).Global({kSize}).Arg("in", u).Arg("addend", ones);
    u = Submit(request.Like("sum", "in").Keep("sum"), "sum");
    for (uint32_t& x : expected) x = 3 * x + 1;
  }
  Must(client_.Drop(ones));
  EXPECT_EQ(Must(Get(u)), expected);
}

TEST_P(FusedChainsTest, WhatAJobPrintsStaysItsOwn) {
  const Kernel say_if = Load("say_if");
  Buffer u = CountFromOne();
  for (int i = 1; i < 200; ++i) {
    Request request = Request(say_if).Global({1}).Arg("u", u).Keep("u");
    u = Submit(request.Arg("when", 151), "u");
  }
  EXPECT_EQ(Must(Get(u))[0], 200);
  EXPECT_EQ(Must(client_.GetJob(ids_[150])).printed(), "now\n");
}

TEST_P(FusedChainsTest, AJobThatIsHeldBackCanBeCancelledAndItsBufferNamed) {
  const Buffer middle = ShiftOften(CountFromOne(), 300);
  EXPECT_EQ(Must(Get(Submit(Shift(Buffer(ids_.back() + ":out"))))), CountUp(kSize, 302));

  Must(client_.Drain("one"));
  const Job cancelled = Must(client_.Submit(Shift(ShiftOften(middle, 100))));
  const Buffer before = ShiftOften(middle, 100);
  const Job dependent = Must(client_.Submit(Shift(Must(cancelled.Kept("out")))));
  cancelled.Cancel();
  EXPECT_EQ(Must(cancelled.Wait(InTwoMinutes())).job.state(), v1::Job::CANCELLED);
  EXPECT_THAT(Must(dependent.Wait(InTwoMinutes())).job.failure().message(),
              HasSubstr(cancelled.id()));
  Must(client_.Resume("one"));
  EXPECT_EQ(Must(Get(before)), CountUp(kSize, 401));
}

TEST_P(FusedChainsTest, TheirBuffersAreComputedAgainOnceTheirWorkerIsLost) {
  std::optional<Buffer> middle;
  RepeatUntilFused([&] {
    const Job last = Must(client_.Submit(Shift(ShiftOften(CountFromOne(), 499))));
    middle = Must(last.Wait(InTwoMinutes())).kept.at("out");
  });
  Must(pool_.StartWorker("two"));
  const Buffer end = ShiftOften(*middle, 2000);
  pool_.KillWorker("one");
  EXPECT_EQ(Must(Get(end)), CountUp(kSize, 2501));
  EXPECT_EQ(Must(Get(*middle)), CountUp(kSize, 501));
}

}  // namespace
}  // namespace encke::client
