// The client against a real broker and real workers.
#include <cmath>
#include <csignal>
#include <future>
#include <numeric>

#include "base/clock.h"
#include "base/units.h"
#include "bench/bench.h"
#include "bench/local_pool.h"
#include "client/client.h"
#include "client/npy.h"
#include "tests/support/support.h"

namespace encke::client {
namespace {

using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;
using testing::Proto;

constexpr const char* kKernels = R"(
__kernel void add(int n, __global const int* x, __global int* y) {
  y[get_global_id(0)] += x[get_global_id(0)] + n;
}
__kernel void count(__global int* y) { y[get_global_id(0)] = get_global_id(0); }
__kernel void spin(volatile __global int* y) { while (y[0] == 0) y[1]++; }
)";

constexpr size_t kSmall = 16;
// More than one chunk of the data path, and not a whole number of them.
constexpr size_t kLarge = 3'000'000;

absl::Time Soon() { return After(absl::Minutes(2)); }

std::vector<int32_t> Counting(size_t size, int32_t first = 0) {
  std::vector<int32_t> numbers(size);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void ExpectCounting(const Result& result, size_t size, int32_t first) {
  EXPECT_TRUE(std::ranges::equal(Must(result.Get<int32_t>("y")), Counting(size, first)))
      << "job " << result.job.id() << " should count from " << first;
}

class PoolTest : public ::testing::Test {
 protected:
  explicit PoolTest(bench::PoolOptions options = {})
      : pool_(Must(bench::LocalPool::Start(std::move(options)))) {}

  void TearDown() override {
    if (HasFailure()) std::cerr << pool_.Logs();
  }

  Kernel Load(const std::string& name) {
    return Must(client_.Load({.path = "kernels.cl", .text = kKernels, .name = name}));
  }

  // Leaves y counting from n.
  Request Add(size_t size, int32_t n) const {
    return Request(add_)
        .Global({size})
        .Arg("n", n)
        .Arg("x", Array::Of(Counting(size)))
        .Like("y", "x")
        .DeviceTimeout(absl::Minutes(2));
  }

  void AwaitState(const std::string& id, v1::Job::State state) {
    Must(pool_.broker().Await("job " + id + " to be " + v1::Job::State_Name(state), [&] {
      const absl::StatusOr<v1::Job> job = client_.GetJob(id);
      return job.ok() && job->state() == state;
    }));
  }

  bench::LocalPool pool_;
  Client client_ = Must(Client::Connect(pool_.client_options()));
  Kernel add_ = Load("add");
};

TEST_F(PoolTest, RunsSmallAndLargeJobsOneByOne) {
  Must(pool_.StartWorker("one"));
  for (const size_t size : {size_t{1}, 16 * kKiB, 16 * kKiB + 1, kLarge}) {
    const Result result = Must(client_.Run(Add(size, 5), Soon()));
    ExpectCounting(result, size, 5);
    EXPECT_EQ(result.job.worker(), "one");
    EXPECT_FALSE(result.job.staged());
    EXPECT_EQ(result.arrays.size(), 1) << "x is only read, so it does not come back";
  }
}

TEST_F(PoolTest, ABatchGivesEachRequestItsOwnOutcome) {
  Must(pool_.StartWorker("one"));
  std::vector<Request> requests;
  requests.reserve(302);
  for (int n = 0; n < 300; ++n) requests.push_back(Add(n % 10 == 0 ? 50'000 : kSmall, n));
  requests.push_back(Add(kSmall, 0).Id("not an id"));
  requests.push_back(Add(kSmall, 0).Arg("typo", 1));
  const std::vector<Job> jobs = client_.SubmitAll(requests, Soon());
  for (int n = 0; n < 300; ++n) {
    ExpectCounting(Must(jobs[n].Wait(Soon())), n % 10 == 0 ? 50'000 : kSmall, n);
  }
  EXPECT_TRUE(FailsWith(jobs[300].Wait(Soon()), "job id"));
  EXPECT_TRUE(FailsWith(jobs[301].Wait(Soon()), "typo"));
  EXPECT_EQ(Must(client_.ListJobs()).size(), 300);
}

TEST_F(PoolTest, ThreadsShareAClient) {
  Must(pool_.StartWorker("one"));
  std::vector<std::future<void>> threads(4);
  for (int n = 0; n < 4; ++n) {
    threads[n] = std::async(std::launch::async, [this, n] {
      for (int i = 0; i < 40; ++i) {
        const size_t size = i % 4 == 0 ? 50'000 : kSmall;
        const Job dropped = Must(client_.Submit(Add(size, -1)));
        ExpectCounting(Must(client_.Run(Add(size, 100 * n + i), Soon())), size, 100 * n + i);
      }
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_F(PoolTest, AJobThatWaitsSaysWhyAndHoldsItsRoom) {
  Options options = pool_.client_options();
  options.max_jobs = 1;
  std::promise<std::string> reason;
  std::once_flag told;
  Client narrow = Must(Client::Connect(options));
  const Job job = Must(narrow.Submit(Add(kLarge, 1).OnBlocked(
      [&](const std::string& why) { std::call_once(told, [&] { reason.set_value(why); }); })));
  EXPECT_THAT(reason.get_future().get(), HasSubstr("device"));
  EXPECT_TRUE(absl::IsDeadlineExceeded(job.Wait(Now()).status()));
  EXPECT_FALSE(job.done());
  EXPECT_TRUE(FailsWith(narrow.Submit(Add(kSmall, 2), Now()), "no room"));

  Must(pool_.StartWorker("one"));
  ExpectCounting(Must(narrow.Run(Add(kSmall, 2), Soon())), kSmall, 2);
  EXPECT_TRUE(job.done());
  ExpectCounting(Must(job.Wait()), kLarge, 1);
}

TEST_F(PoolTest, CancelEndsAJobWhereverItIs) {
  for (const Request& request : {Add(kSmall, 0), Add(kLarge, 0), Add(kLarge, 0).Id("staged")}) {
    const Job job = Must(client_.Submit(request));
    job.Cancel();
    EXPECT_EQ(Must(job.Wait(Soon())).job.state(), v1::Job::CANCELLED);
  }
  const std::string dropped = Must(client_.Submit(Add(kSmall, 0))).id();
  AwaitState(dropped, v1::Job::CANCELLED);

  Must(pool_.StartWorker("one"));
  const Job spinning = Must(client_.Submit(Request(Load("spin")).Global({1}).Zeros("y", {2})));
  AwaitState(spinning.id(), v1::Job::RUNNING);
  spinning.Cancel();
  EXPECT_TRUE(FailsWith(Must(spinning.Wait(Soon())).Find("y"), "did not succeed"));
  ExpectCounting(Must(client_.Run(Add(kSmall, 3), Soon())), kSmall, 3);
}

TEST_F(PoolTest, ARunThatPassesItsDeadlineIsCancelledThoughItsClientClosesAtOnce) {
  for (const Request& request :
       {Add(kSmall, 0), Add(kSmall, 0).Id("named"), Add(kSmall, 0).Detach()}) {
    Client client = Must(Client::Connect(pool_.client_options()));
    pool_.broker().process().Signal(SIGSTOP);
    EXPECT_TRUE(absl::IsDeadlineExceeded(client.Run(request, Now()).status()));
    pool_.broker().process().Signal(SIGCONT);
  }
  const std::vector<v1::Job> jobs = Must(client_.ListJobs());
  EXPECT_EQ(jobs.size(), 3);
  for (const v1::Job& job : jobs) EXPECT_THAT(job.failure().message(), HasSubstr("user's request"));
}

TEST_F(PoolTest, AJobOutlivesItsClient) {
  const Job job = Must(Must(Client::Connect(pool_.client_options())).Submit(Add(kLarge, 0)));
  EXPECT_TRUE(absl::IsCancelled(job.Wait().status()));
  job.Cancel();
}

TEST_F(PoolTest, AFileOrMemoryCanBeBothInputAndOutput) {
  Must(pool_.StartWorker("one"));
  const std::filesystem::path file = pool_.folder() / "y.npy";
  const Array zeros = Array::Of(std::vector<int32_t>(kLarge), {1000, kLarge / 1000});
  Must(WriteFile(file,
                 Must(FormatNpyHeader(zeros.layout(), zeros.size_bytes())) + Must(zeros.Read())));
  Must(client_.Run(Add(kLarge, 9).Arg("y", Must(Array::Open(file))).Out(Output::ToFile("y", file)),
                   Soon()));
  const Array saved = Must(Array::Open(file));
  EXPECT_EQ(saved.layout().shape, zeros.layout().shape);
  EXPECT_TRUE(Must(saved.Read()) == Must(Array::Of(Counting(kLarge, 9)).Read()));

  std::vector<int32_t> y(kLarge, 2);
  Must(client_.Run(Add(kLarge, 9).Arg("y", Array::View(y)).Out(Output::Into("y", y)), Soon()));
  EXPECT_TRUE(y == Counting(kLarge, 11));
}

TEST_F(PoolTest, AnInputFileThatShrinksFailsOnlyItsJob) {
  const std::filesystem::path file = pool_.folder() / "y.bin";
  Must(WriteFile(file, std::string(4 * kLarge, '\0')));
  const Job job = Must(client_.Submit(Add(kLarge, 0).Arg("y", Must(Array::Open(file)))));
  std::filesystem::resize_file(file, kLarge);
  Must(pool_.StartWorker("one"));
  EXPECT_TRUE(FailsWith(job.Wait(Soon()), "shorter than it was"));
  ExpectCounting(Must(client_.Run(Add(kLarge, 1), Soon())), kLarge, 1);
}

TEST_F(PoolTest, TheOutputsOfDetachedAndNamedJobsAreKept) {
  const Result queued = Must(client_.Run(Add(kLarge, 4).Detach(), Soon()));
  EXPECT_EQ(queued.job.state(), v1::Job::PENDING);
  Must(pool_.StartWorker("one"));
  for (int time = 0; time < 2; ++time) {
    const Result named = Must(client_.Run(Add(kLarge, 6).Id("named"), Soon()));
    ExpectCounting(named, kLarge, 6);
    EXPECT_EQ(named.job.attempts(), 1);
  }
  EXPECT_TRUE(FailsWith(client_.Run(Add(kLarge, 7).Id("named"), Soon()), "named"));

  Client other = Must(Client::Connect(pool_.client_options()));
  ExpectCounting(Must(other.Wait(queued.job.id(), {Output("y")}, Soon())), kLarge, 4);
  ExpectCounting(Must(other.Wait("named", {Output("y")}, Soon())), kLarge, 6);
  EXPECT_TRUE(Must(other.Wait("named", {}, Soon())).arrays.empty());
  EXPECT_TRUE(absl::IsNotFound(other.Wait("unknown", {}, Soon()).status()));
}

TEST_F(PoolTest, JobsAndWaitsSurviveABrokerThatIsKilled) {
  const std::string detached = Must(client_.Run(Add(kLarge, 0).Detach(), Soon())).job.id();
  std::vector<Job> jobs;
  jobs.push_back(Must(client_.Follow(detached, {Output("y")})));
  jobs.push_back(Must(client_.Submit(Add(kLarge, 1))));
  jobs.push_back(Must(client_.Submit(Add(kLarge, 2).Id("before"))));
  pool_.KillBroker();
  jobs.push_back(Must(client_.Submit(Add(kLarge, 3))));
  jobs.push_back(Must(client_.Submit(Add(kLarge, 4).Id("during"))));
  Must(pool_.RestartBroker());
  Must(pool_.StartWorker("one"));
  for (int n = 0; n < 5; ++n) ExpectCounting(Must(jobs[n].Wait(Soon())), kLarge, n);
  EXPECT_EQ(Must(client_.ListJobs()).size(), 5);
}

TEST_F(PoolTest, ABacklogSurvivesRestartsWhileItRuns) {
  Must(pool_.StartWorker("one"));
  std::vector<Job> jobs;
  const auto size = [](int n) { return n % 5 == 0 ? 50'000 : kSmall; };
  for (int n = 0; n < 600; ++n) {
    jobs.push_back(Must(client_.Submit(Add(size(n), n))));
    if (n % 200 != 199) continue;
    Must(jobs[n - 150].Wait(Soon()));
    Must(pool_.RestartBroker());
  }
  for (int n = 0; n < 600; ++n) ExpectCounting(Must(jobs[n].Wait(Soon())), size(n), n);
}

TEST_F(PoolTest, MovesToTheNextAddressAndSendsTheSourceThere) {
  bench::LocalPool spare = Must(bench::LocalPool::Start());
  Must(spare.StartWorker("spare"));
  Client client = Must(Client::Connect({pool_.address() + "," + spare.address()}));
  const Job direct = Must(client.Submit(Add(kLarge, 1)));
  const Job staged = Must(client.Submit(Add(kLarge, 2).Id("staged")));
  AwaitState("staged", v1::Job::PENDING);
  pool_.KillBroker();
  ExpectCounting(Must(direct.Wait(Soon())), kLarge, 1);
  ExpectCounting(Must(staged.Wait(Soon())), kLarge, 2);
}

TEST_F(PoolTest, GivesUpOnALostBrokerAndFindsItAgainLater) {
  Options options = pool_.client_options();
  options.reconnect_timeout = absl::Milliseconds(200);
  Client client = Must(Client::Connect(options));
  const Job job = Must(client.Submit(Add(kSmall, 0)));
  pool_.KillBroker();
  EXPECT_TRUE(FailsWith(job.Wait(Soon()), "lost the broker"));
  EXPECT_TRUE(absl::IsUnavailable(client.ListDevices().status()));
  Must(pool_.RestartBroker());
  Must(pool_.StartWorker("one"));
  ExpectCounting(Must(client.Run(Add(kLarge, 1).Id("later"), Soon())), kLarge, 1);
}

TEST_F(PoolTest, LoadSuppliesNestedHeaders) {
  Must(pool_.StartWorker("one"));
  const std::filesystem::path& folder = pool_.folder();
  Must(MakePrivateFolder(folder / "include"));
  Must(WriteFile(folder / "k.cl",
                 "#include \"a.h\"\n"
                 "__kernel void k(__global int* y) { y[0] = A + B + C + D; }\n"));
  Must(WriteFile(folder / "a.h", "#include <b.h>\n#define A 1\n"));
  Must(WriteFile(folder / "include/b.h", "#define B 20\n"));
  Must(WriteFile(folder / "c.h", "#define C 300\n"));
  const Kernel kernel = Must(client_.Load({.path = folder / "k.cl",
                                           .defines = {"D=4000"},
                                           .include_dirs = {folder / "include"},
                                           .forced_includes = {folder / "c.h"}}));
  ExpectCounting(Must(client_.Run(Request(kernel).Global({1}).Zeros("y", {1}), Soon())), 1, 4321);
  EXPECT_TRUE(FailsWith(client_.Load({.path = "k.cl", .text = kKernels, .name = "nope"}), "nope"));
}

TEST_F(PoolTest, ExplainsDrainsAndTriesWithoutQueueing) {
  Must(pool_.StartWorker("one"));
  EXPECT_EQ(Must(client_.DryRun(Add(kLarge, 0))).decisions(0).verdict(), v1::Decision::PLACED);
  EXPECT_TRUE(Must(client_.ListJobs()).empty());
  EXPECT_EQ(Must(client_.Drain("one")).at(0).state(), v1::Device::DRAINING);
  EXPECT_EQ(Must(client_.DryRun(Add(kSmall, 0))).decisions(0).verdict(), v1::Decision::NO_DEVICE);
  EXPECT_EQ(Must(client_.Resume("one")).at(0).state(), v1::Device::READY);
  const Result result = Must(client_.Run(Add(kSmall, 0), Soon()));
  EXPECT_EQ(Must(client_.Explain(result.job.id())).decisions(0).chosen(), result.job.device());
}

TEST_F(PoolTest, ReachesTheTupleSpace) {
  const uint64_t lease = Must(client_.Lease(Proto<v1::LeaseRequest>("ttl_seconds: 600"))).lease();
  Must(client_.Transact(Proto<v1::Transaction>(
      absl::StrCat(R"(operations { out { tuple { type: "note" lease: )", lease, " } } }"))));
  const auto notes = Proto<v1::Subscription>(R"(template { type: "note" } existing: true)");
  std::vector<v1::Change::Kind> seen;
  const auto revoke_then_stop = [&](const v1::Change& change) {
    seen.push_back(change.kind());
    if (seen.size() > 1) return false;
    Must(client_.Lease(Proto<v1::LeaseRequest>(absl::StrCat("revoke: true lease: ", lease))));
    return true;
  };
  Must(client_.Watch(notes, revoke_then_stop, Soon()));
  EXPECT_EQ(seen, (std::vector{v1::Change::WRITTEN, v1::Change::EXPIRED}));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client_.Watch(notes, revoke_then_stop, After(absl::Milliseconds(50)))));

  const auto kill = [&](const v1::Change&) {
    pool_.KillBroker();
    return true;
  };
  const auto all = Proto<v1::Subscription>(R"(template { type: "kernel" } existing: true)");
  EXPECT_TRUE(absl::IsUnavailable(client_.Watch(all, kill, Soon())));
}

class TcpPoolTest : public PoolTest {
 protected:
  TcpPoolTest() : PoolTest({.tcp = true, .tcp_only = true}) {}
};

TEST_F(TcpPoolTest, LargeBuffersMoveDirectlyOrByTheStore) {
  Must(pool_.StartWorker("one"));
  const Result direct = Must(client_.Run(Add(kLarge, 1), Soon()));
  ExpectCounting(direct, kLarge, 1);
  EXPECT_FALSE(direct.job.staged());
  ExpectCounting(Must(client_.Run(Add(kLarge, 2).Id("staged"), Soon())), kLarge, 2);
}

// The worker has only a local socket, and the broker's store has TCP too.
class RelayPoolTest : public PoolTest {
 protected:
  RelayPoolTest() : PoolTest({.broker_arguments = {"--listen", "127.0.0.1:0", "--insecure"}}) {}
};

TEST_F(RelayPoolTest, BuffersGoByTheBrokerIfTheWorkerIsOutOfReach) {
  Must(pool_.StartWorker("one"));
  Client remote = Must(Client::Connect({.brokers = pool_.address(), .tcp_only = true}));
  const Result for_input = Must(remote.Run(Add(kLarge, 1), Soon()));
  ExpectCounting(for_input, kLarge, 1);
  EXPECT_TRUE(for_input.job.staged());
  const Result for_output =
      Must(remote.Run(Request(Load("count")).Global({kLarge}).Zeros("y", {kLarge}), Soon()));
  ExpectCounting(for_output, kLarge, 0);
  EXPECT_TRUE(for_output.job.staged());
}

TEST(BenchTest, MeasuresAPoolOfItsOwn) {
  const bench::Report report =
      Must(bench::Run({.quick = true, .program = InstallPrefix() / "bin/encke"}));
  EXPECT_THAT(report.device, ::testing::StartsWith("bench/"));
  EXPECT_GE(report.p99_us, report.p50_us);
  for (const double figure : {report.p50_round_trips, report.round_trips_per_job,
                              report.detached_jobs_per_s, report.bulk_ms}) {
    EXPECT_TRUE(std::isnormal(figure));
  }
}

TEST(BenchTest, ADaemonThatFailsToStartShowsItsLog) {
  EXPECT_TRUE(FailsWith(bench::LocalPool::Start({.broker_arguments = {"--no-such-flag"}}),
                        "--no-such-flag"));
}

}  // namespace
}  // namespace encke::client
