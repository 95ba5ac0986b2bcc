// Tests the client's pooled buffers and chains of jobs, against a real broker and real workers.
#include <numeric>

#include "base/clock.h"
#include "bench/local_pool.h"
#include "client/client.h"
#include "tests/support/support.h"

namespace encke::client {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::Must;

class Pipeline : public ::testing::Test {
 protected:
  static constexpr size_t kCount = 100'000;
  static constexpr const char* kSource = R"(
    kernel void next(int n, global const int* in, global int* out) {
      out[get_global_id(0)] = in[get_global_id(0)] + n;
    }
    kernel void twice(global int* x) { x[get_global_id(0)] *= 2; })";

  Pipeline() { Must(pool_.StartWorker("one")); }

  void TearDown() override {
    if (HasFailure()) std::cerr << pool_.Logs();
  }

  Kernel Load(const std::string& name) {
    return Must(client_.Load({.path = "pipeline.cl", .text = kSource, .name = name}));
  }
  static Array Filled(int32_t value) { return Array::Of(std::vector<int32_t>(kCount, value)); }

  template <typename Input>
  Request Next(const Input& in, int32_t n = 1) const {
    return Request(next_).Global({kCount}).Arg("n", n).Arg("in", in).Like("out", "in").Keep("out");
  }
  Buffer Out(const Request& request) { return Must(Must(client_.Submit(request)).Kept("out")); }

  absl::StatusOr<std::vector<int32_t>> Values(const Buffer& buffer,
                                              std::optional<ByteRange> range = {}) {
    ENCKE_ASSIGN(const Array array,
                 client_.Get(buffer, range, {.deadline = After(absl::Minutes(2))}));
    ENCKE_ASSIGN(const auto values, array.As<int32_t>());
    return std::vector(values.begin(), values.end());
  }

  void AwaitCopies(int count) {
    const auto copies = testing::Proto<v1::Transaction>(
        "operations { rd { template { type: 'copy' } optional: true limit: 1000 } }");
    Must(pool_.broker().Await(absl::StrCat(count, " copies to be left"), [&] {
      return Must(client_.Transact(copies)).results(0).tuples_size() == count;
    }));
  }

  bench::LocalPool pool_ = Must(bench::LocalPool::Start());
  Client client_ = Must(Client::Connect(pool_.client_options()));
  Kernel next_ = Load("next");
};

TEST_F(Pipeline, AChainIsSubmittedAtOnceMovesItsDataOnceAndLeavesOnlyItsEnd) {
  Must(pool_.StartWorker("two"));
  std::vector<std::string> ids;
  std::optional<Buffer> last = Out(Next(Filled(5)).Require("worker=one"));
  for (int i = 0; i < 300; ++i) {
    const Job job = Must(client_.Submit(Next(*last).Require("worker=two")));
    last = Must(job.Kept("out"));
    ids.push_back(job.id());
  }
  EXPECT_THAT(Must(Values(*last)), Each(306));
  std::vector<std::string> sources;
  for (const std::string& id : ids) {
    const v1::Explanation explanation = Must(client_.Explain(id));
    for (const v1::Arrival& arrival : explanation.decisions(0).arrivals())
      sources.push_back(arrival.from());
  }
  EXPECT_THAT(sources, ElementsAre("one"));
  AwaitCopies(1);
  last.reset();
  AwaitCopies(0);
}

TEST_F(Pipeline, AKernelThatWritesABufferLeavesItAsItWas) {
  const Buffer start = Must(client_.Put(Filled(3)));
  const Result result =
      Must(client_.Run(Request(Load("twice")).Global({kCount}).Arg("x", start).Keep("x")));
  EXPECT_TRUE(result.arrays.empty());
  EXPECT_THAT(Must(Values(result.kept.at("x"))), Each(6));
  EXPECT_THAT(Must(Values(start)), Each(3));
}

TEST_F(Pipeline, ABufferThatIsOnlyReadKeepsItsIdAndLastsWithEitherHandle) {
  std::optional<Buffer> start = Must(client_.Put(Filled(3)));
  const std::string id = start->id();
  const Buffer same = Must(client_.Run(Next(*start).Keep("in"))).kept.at("in");
  EXPECT_EQ(same.id(), id);
  start.reset();
  // Drops are sent in order, so once this buffer is gone, any drop of `start` has been sent too.
  Must(client_.Put(Filled(0)));
  AwaitCopies(1);
  EXPECT_THAT(Must(Values(same)), Each(3));
}

TEST_F(Pipeline, ALoopReadsAFewBytes) {
  std::vector<int32_t> counting(kCount);
  std::iota(counting.begin(), counting.end(), 0);
  Buffer state = Must(client_.Put(Array::View(counting)));
  int rounds = 0;
  for (; Must(Values(state, ByteRange{40, 4}))[0] < 15; ++rounds) state = Out(Next(state));
  EXPECT_EQ(rounds, 5);
  EXPECT_THAT(Must(Values(state, ByteRange{4 * (kCount - 2), 8})),
              ElementsAre(kCount + 3, kCount + 4));
  EXPECT_TRUE(FailsWith(Values(state, ByteRange{4 * kCount, 1}), "ends past"));
}

TEST_F(Pipeline, ASequenceIsOneJob) {
  Request sequence = Request::Sequence();
  sequence.Arg("u", Must(client_.Put(Filled(1)))).Like("v", "u");
  sequence.Then(Request(next_).Global({kCount}).Arg("n", 3).Same("in", "u").Same("out", "v"));
  sequence.Then(Request(Load("twice")).Global({kCount}).Same("x", "v"));
  sequence.Swap("u", "v").Repeat(3).Keep("u").Out(Output("v"));
  const Result result = Must(client_.Run(sequence));
  EXPECT_EQ(result.job.kernel_name(), "next+twice");
  EXPECT_THAT(Must(Values(result.kept.at("u"))), Each(50));
  EXPECT_EQ(Must(result.Get<int32_t>("v")).back(), 22);

  EXPECT_TRUE(FailsWith(client_.Run(Request::Sequence()), "at least one step"));
  sequence.Then(Request(next_).Global({kCount}).Arg("n", 3).Same("in", "u").Same("out", "w"));
  EXPECT_TRUE(FailsWith(client_.Run(sequence), "step 3: the sequence has no array"));
}

TEST_F(Pipeline, ARefusalReachesTheJobsThatWereToFollow) {
  for (const bool staged : {false, true}) {
    Buffer last =
        Out((staged ? Next(Filled(1)) : Next(Must(client_.Put(Filled(1))))).Arg("typo", 1));
    for (int i = 0; i < 20; ++i) last = Out(Next(last));
    EXPECT_TRUE(FailsWith(client_.Run(Next(last), After(absl::Minutes(2))), "typo"));
    EXPECT_TRUE(FailsWith(Values(last), "typo"));
  }
}

TEST_F(Pipeline, AChainOutlivesItsWorkerAndItsBroker) {
  Buffer last = Out(Next(Filled(0)));
  for (int i = 0; i < 20; ++i) last = Out(Next(last));
  EXPECT_THAT(Must(Values(last)), Each(21));
  pool_.KillWorker("one");
  for (int i = 0; i < 20; ++i) last = Out(Next(last));
  Must(pool_.StartWorker("two"));
  Must(pool_.RestartBroker());
  EXPECT_THAT(Must(Values(last)), Each(41));
}

TEST_F(Pipeline, BuffersGoWithTheirClientUnlessTheyAreLasting) {
  std::optional<Client> other = Must(Client::Connect(pool_.client_options()));
  const Buffer fleeting = Must(other->Put(Filled(1)));
  const Buffer kept = Must(other->Run(Next(fleeting))).kept.at("out");
  const Buffer lasting = Must(other->Put(Filled(7), {.lasting = true}));
  AwaitCopies(3);
  other.reset();
  AwaitCopies(1);
  EXPECT_THAT(Must(Values(Buffer(lasting.id()))), Each(7));
  EXPECT_THAT(Values(kept).status().message(), HasSubstr("there is no buffer"));
}

}  // namespace
}  // namespace encke::client
