// A context's commands, on real workers.
#include <future>

#include "base/units.h"
#include "tests/client/context_pool.h"

namespace encke::client {
namespace {

using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;

class ContextTest : public ContextPoolTest {
 protected:
  ContextTest() { Must(pool_.StartWorker("one")); }
};
INSTANTIATE_TEST_SUITE_P(, ContextTest, ::testing::Bool(), PathName);

TEST_P(ContextTest, CommandsTakeEffectInOrderOnArraysAndTheirViews) {
  Context context = Open();
  // One size travels inside the commands, and the other in files or on the rails.
  for (const size_t size : {size_t{1000}, size_t{1'000'000}}) {
    Numbers expected = CountUp(size);
    const DeviceArray u = Must(context.Upload(Array::View(expected)));
    const DeviceArray v = Must(context.Zeros<uint32_t>({size}));
    EXPECT_EQ(ReadNumbers(context, v), Numbers(size));

    // No device aligns its sub-buffers to three elements.
    Must(context.Launch(Mix(Must(u.Slice(3, size / 2)), size / 2, 7)));
    MixIn(std::span(expected).subspan(3, size / 2), 7);
    Must(context.Fill(Must(u.Slice(size - 5, 4)), uint32_t{9}));
    std::fill_n(expected.end() - 5, 4, 9);
    Must(context.Write(Must(u.Slice(1, 1)), Array::Of(Numbers{42})));
    expected[1] = 42;
    Must(context.Copy(Must(u.Slice(0, 10)), Must(u.Slice(20, 10))));
    std::copy_n(expected.begin(), 10, expected.begin() + 20);
    Must(context.Launch(Request(Load("shift")).Global({size}).Arg("in", u).Arg("out", v)));

    EXPECT_EQ(ReadNumbers(context, u), expected);
    for (uint32_t& x : expected) ++x;
    const Array read = Must(context.Read(v, InTwoMinutes()));
    EXPECT_TRUE(std::ranges::equal(Must(read.As<uint32_t>()), expected));
  }
}

TEST_P(ContextTest, TwoViewsOfOneArrayMayGoToOneLaunch) {
  Context context = Open();
  const DeviceArray u = Must(context.Upload(Array::Of(CountUp(7))));
  Must(context.Launch(Request(Load("shift"))
                          .Global({3})
                          .Arg("in", Must(u.Slice(1, 3)))
                          .Arg("out", Must(u.Slice(4, 3)))));
  EXPECT_THAT(ReadNumbers(context, u), ElementsAre(0, 1, 2, 3, 2, 3, 4));
}

TEST_P(ContextTest, AnImageLastsFromLaunchToLaunch) {
  const auto load = [this](const char* name) {
    return Must(client_.Load({.path = "images.cl",
                              .text = R"(
      __kernel void paint(__write_only image2d_t to) {
        const int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(to, at, (float4)(at.x + 10 * at.y));
      }
      __kernel void pick(__read_only image2d_t from, __global float* out) {
        out[0] = read_imagef(from, (int2)(2, 1)).x;
      })",
                              .name = name}));
  };
  Context context = Open();
  const DeviceArray image = Must(context.Zeros<float>({2, 3}));
  const DeviceArray out = Must(context.Zeros<float>({1}));
  Must(context.Launch(Request(load("paint")).Global({3, 2}).Arg("to", image)));
  Must(context.Launch(Request(load("pick")).Global({1}).Arg("from", image).Arg("out", out)));
  EXPECT_THAT(Must(Must(context.Read(out, InTwoMinutes())).As<float>())[0], 12);
  const Array pixels = Must(context.Read(image, InTwoMinutes()));
  EXPECT_TRUE(
      std::ranges::equal(Must(pixels.As<float>()), std::vector<float>{0, 1, 2, 10, 11, 12}));
}

TEST_P(ContextTest, EventsHaveTheDevicesTimes) {
  Context context = Open();
  const DeviceArray u = Must(context.Zeros<uint32_t>({1 << 20}));
  const Event first = Must(context.Launch(Mix(u, 1 << 20, 1)));
  const Event second = Must(context.Launch(Mix(u, 1 << 20, 2)));
  Await("a polled event to be done", [&] { return second.done(); });
  ASSERT_TRUE(first.done());
  const auto [start, end] = first.device_times().value_or(Event::DeviceTimes{});
  EXPECT_LT(start, end);
  EXPECT_LE(end, second.device_times().value_or(Event::DeviceTimes{}).start_ns);
}

TEST_P(ContextTest, AWrongCallIsRefusedAndHarmsNothing) {
  Context context = Open();
  Context other = Open();
  const DeviceArray u = Must(context.Upload(Array::Of(CountUp(4))));
  EXPECT_TRUE(FailsWith(u.Slice(3, 2), "not part of"));
  EXPECT_TRUE(FailsWith(context.Zeros<float>({0}), "empty"));
  EXPECT_TRUE(FailsWith(context.Write(u, Array::Of(CountUp(5))), "16 bytes"));
  EXPECT_TRUE(FailsWith(context.Write(u, Array::Of(std::vector<float>(4))), "<f4"));
  EXPECT_TRUE(FailsWith(context.Copy(Must(u.Slice(0, 2)), Must(u.Slice(1, 2))), "overlap"));
  EXPECT_TRUE(FailsWith(context.Launch(Mix(u, 4, 1).Arg("typo", 1)), "typo"));
  EXPECT_TRUE(FailsWith(context.Launch(Mix(u, 4, 1).Zeros("u", {4})), "would be lost"));
  EXPECT_TRUE(FailsWith(context.Launch(Mix(u, 4, 1).Detach()), "context"));
  EXPECT_TRUE(FailsWith(other.Launch(Mix(u, 4, 1)), "belongs to context " + context.id()));
  EXPECT_TRUE(FailsWith(client_.Run(Mix(u, 4, 1), InTwoMinutes()), "is in a context"));
  EXPECT_EQ(ReadNumbers(context, u), CountUp(4));
}

TEST_P(ContextTest, AKernelThatWritesAVariableIsRefusedSinceThatWouldNotLast) {
  const auto load = [&](const std::string& name) {
    return Must(client_.Load({.path = "count.cu",
                              .text = R"(
        __device__ unsigned count;
        __global__ void raise(unsigned* u) { *u = ++count; }
        __global__ void fetch(unsigned* u) { *u = count; })",
                              .name = name}));
  };
  const auto launch = [&](const std::string& name) { return Request(load(name)).Global({1}); };
  Context context = Open();
  const DeviceArray u = Must(context.Zeros<uint32_t>({1}));
  EXPECT_TRUE(FailsWith(context.Launch(launch("raise").Arg("u", u)), "write the variable count"));
  Request sequence = Request::Sequence().Zeros("u", {1});
  sequence.Then(launch("raise").Same("u", "u")).Then(launch("fetch").Same("u", "u"));
  EXPECT_TRUE(FailsWith(client_.Run(sequence, InTwoMinutes()), "share the variable count"));
}

TEST_P(ContextTest, ThreadsShareAContext) {
  Context context = Open();
  std::vector<std::future<void>> threads(4);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      Numbers expected = CountUp(64);
      const DeviceArray u = Must(context.Upload(Array::View(expected)));
      for (uint32_t number = 0; number < 500; ++number) {
        Must(context.Launch(Mix(u, 64, number)));
        MixIn(expected, number);
        if (number % 7 != 0) continue;
        ASSERT_EQ(ReadNumbers(context, u), expected);
      }
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_P(ContextTest, ACrashOrATimeoutFailsItsCommandAndTheLaterOnesAlone) {
  Context bystander = Open();
  const DeviceArray kept = Must(bystander.Upload(Array::Of(CountUp(4))));
  Must(bystander.Finish(InTwoMinutes()));
  Context context = Open({.timeout = absl::Seconds(2)});
  Numbers expected = CountUp(4);
  const DeviceArray u = Must(context.Upload(Array::View(expected)));
  const std::vector<std::pair<Request, std::string>> faults = {
      {Request(Load("crash")).Global({1}).Arg("u", u).Arg("far", uint64_t{1} << 44),
       "crash: the kernel crashed"},
      {Request(Load("spin")).Global({1}).Arg("u", u), "spin: the kernel ran past"}};
  for (const auto& [fault, cause] : faults) {
    const Event before = Must(context.Launch(Mix(u, 4, 1)));
    MixIn(expected, 1);
    const Event failed = Must(context.Launch(fault));
    const absl::StatusOr<Event> after = context.Launch(Mix(u, 4, 2));
    const absl::StatusOr<DeviceArray> later = context.Upload(Array::Of(CountUp(4, 9)));
    EXPECT_TRUE(FailsWith(failed.Wait(InTwoMinutes()), cause));
    EXPECT_TRUE(FailsWith(after.ok() ? after->Wait(InTwoMinutes()) : after.status(), cause));
    Must(before.Wait(InTwoMinutes()));
    EXPECT_TRUE(FailsWith(context.Read(u), cause));
    Must(context.Resume());
    EXPECT_EQ(ReadNumbers(context, u), expected);
    // If the failure came first, the upload was refused.
    if (!later.ok()) continue;
    EXPECT_EQ(ReadNumbers(context, *later), CountUp(4, 9));
  }
  EXPECT_EQ(ReadNumbers(bystander, kept), CountUp(4));
  EXPECT_EQ(bystander.statistics().recoveries, 0);
}

TEST_P(ContextTest, ACancelEndsThatContextAloneEvenInTheMiddleOfALaunch) {
  Context bystander = Open();
  const DeviceArray kept = Must(bystander.Upload(Array::Of(CountUp(4))));
  Context context = Open({.id = "endless"});
  const DeviceArray u = Must(context.Zeros<uint32_t>({2}));
  Must(context.Finish(InTwoMinutes()));
  const Event endless = Must(context.Launch(Request(Load("spin")).Global({1}).Arg("u", u)));
  context.Flush();
  Must(client_.Cancel("endless"));
  EXPECT_TRUE(absl::IsCancelled(endless.Wait(InTwoMinutes())));
  EXPECT_TRUE(absl::IsCancelled(context.Resume()));
  EXPECT_EQ(RecordOf("endless").state(), v1::Context::CANCELLED);
  EXPECT_EQ(ReadNumbers(bystander, kept), CountUp(4));
}

TEST_P(ContextTest, TheBrokerKeepsItsRecordAndLearnsFromIt) {
  {
    Context context = Open({.id = "mine"});
    const DeviceArray u = Must(context.Zeros<uint32_t>({256}));
    for (uint32_t number = 0; number < 100; ++number) Must(context.Launch(Mix(u, 256, number)));
    Must(context.Finish(InTwoMinutes()));
    EXPECT_EQ(Must(client_.ListContexts()).at(0).state(), v1::Context::ACTIVE);
    Context twin = Open({.id = "mine"});
    EXPECT_TRUE(FailsWith(twin.Read(Must(twin.Zeros<char>({1})), InTwoMinutes()), "mine"));
  }
  const v1::Context record = RecordOf("mine");
  EXPECT_EQ(record.state(), v1::Context::CLOSED);
  EXPECT_EQ(record.launches(), 100);
  EXPECT_THAT(record.kernel_names(), ElementsAre("mix_in"));
  EXPECT_EQ(Must(client_.Explain("mine")).decisions_size(), 1);
  EXPECT_THAT(Must(client_.ListContexts()), ::testing::IsEmpty());
  Await("a model of the kernel", [&] { return !Must(client_.ListModels()).empty(); });
}

TEST_P(ContextTest, WithNoEligibleDeviceItSaysWhyAndKeepsItsUploads) {
  Context context =
      Must(client_.OpenContext({.require = {"worker=two"}, .device_timeout = absl::Seconds(1)}));
  const DeviceArray u = Must(context.Upload(Array::Of(CountUp(4, 9))));
  Must(context.Upload(Array::Of(CountUp(4))));
  Must(context.Launch(Mix(u, 4, 1)));
  const absl::Status status = context.Finish(InTwoMinutes());
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("worker=two"));
  Must(pool_.StartWorker("two"));
  Must(context.Resume());
  EXPECT_EQ(context.statistics().log_bytes, u.size_bytes()) << "the other has been released";
  EXPECT_EQ(ReadNumbers(context, u), CountUp(4, 9));
}

TEST_P(ContextTest, HandlesOutliveTheirClient) {
  std::optional<Client> client = Must(Client::Connect(pool_.client_options()));
  Context context = Must(client->OpenContext());
  const DeviceArray u = Must(context.Zeros<uint32_t>({2}));
  const Event endless = Must(context.Launch(Request(Load("spin")).Global({1}).Arg("u", u)));
  context.Flush();
  client.reset();
  EXPECT_TRUE(absl::IsCancelled(endless.Wait(InTwoMinutes())));
  EXPECT_TRUE(FailsWith(context.Read(u), "closed"));
}

}  // namespace
}  // namespace encke::client
