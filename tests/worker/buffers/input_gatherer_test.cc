// Real stores and real transfers, between two workers that have no broker.
#include "worker/buffers/input_gatherer.h"

#include <future>
#include <thread>

#include "base/files.h"
#include "tests/support/support.h"
#include "transport/checksum.h"
#include "transport/server.h"

namespace encke::worker {
namespace {

using ::testing::HasSubstr;
using testing::Must;

constexpr uint64_t kBudgetBytes = 4 * kMiB;

struct BufferHost {
  explicit BufferHost(const std::string& name)
      : copies(name, session, *cache, owners), context{session, assignments, notifier,
                                                       copies,  memory,      *cache,
                                                       peers,   name,        server->endpoint()} {
    memory.OnChange([this] { notifier.Notify(); });
  }

  TemporaryFolder folder = Must(TemporaryFolder::Create());
  rpc::Loop loop;
  BrokerSession session{loop};
  AssignmentTable assignments{session};
  Notifier notifier;
  BufferOwners owners{folder.path() / "owners"};
  storage::MemoryStore memory{kBudgetBytes};
  std::unique_ptr<storage::BufferCache> cache = Must(storage::BufferCache::Open(
      memory, folder.path() / "buffers", /*max_regions=*/64, [this] { notifier.Notify(); }));
  CopyPublisher copies;
  transport::PeerCache peers;
  std::unique_ptr<transport::Server> server = Must(transport::Server::Start(*cache, {}));
  TaskContext context;
};

class InputGathererTest : public ::testing::Test {
 protected:
  static Input InputOf(Input::Origin origin, const std::string& name, uint64_t size_bytes) {
    Input input{.label = name, .origin = origin};
    input.locations.mutable_array()->set_buffer(name);
    input.locations.mutable_array()->set_size_bytes(size_bytes);
    return input;
  }

  // A pool buffer with the content `bytes_`, whose only listed source is the other worker.
  Input Pooled(const std::string& name) const {
    Input input = InputOf(Input::Origin::kPool, name, bytes_.size());
    input.cache_name = name;
    input.locations.mutable_array()->set_checksum(transport::ChecksumOf(bytes_));
    v1::BufferLocations::Source& source = *input.locations.add_sources();
    source.set_worker("there");
    *source.mutable_endpoint() = there_.context.endpoint;
    return input;
  }

  void KeepThere(const std::string& name, const std::string& bytes) {
    const auto region = Must(there_.memory.Allocate("ann", {{bytes.size(), false}}))[0];
    std::ranges::copy(bytes, region->bytes().begin());
    there_.cache->Keep(name, region, transport::ChecksumOf(bytes));
  }

  InputList ListOf(std::vector<Input> inputs) {
    return {.key = "ann/job",
            .user = "ann",
            .inputs = std::move(inputs),
            .on_arrival = [this](const v1::Arrival& arrival) { from_.push_back(arrival.from()); }};
  }

  static std::string BytesOf(InputGatherer& gatherer, size_t input) {
    const std::span<char> bytes = gatherer.region(input)->bytes();
    return {bytes.begin(), bytes.end()};
  }

  static v1::Failure FailureOf(InputGatherer& gatherer) {
    return gatherer.Gather().value_or(v1::Failure());
  }

  const std::string bytes_ = std::string(100'000, 'x');
  BufferHost here_{"here"};
  BufferHost there_{"there"};
  Task task_;
  std::vector<std::string> from_;
};

TEST_F(InputGathererTest, FillsZerosAndInlineBytesWithNoWait) {
  Input given = InputOf(Input::Origin::kMessage, "given", 3);
  given.locations.mutable_array()->set_data("abc");
  InputGatherer gatherer(here_.context, task_,
                         ListOf({InputOf(Input::Origin::kZeros, "new", 4), given}));
  EXPECT_TRUE(gatherer.TryReserve());
  ASSERT_EQ(gatherer.Gather(), std::nullopt);
  EXPECT_EQ(BytesOf(gatherer, 0), std::string(4, '\0'));
  EXPECT_EQ(BytesOf(gatherer, 1), "abc");
}

TEST_F(InputGathererTest, FetchesFromAnotherWorkerOnceAndKeepsTheCopy) {
  KeepThere("u", bytes_);
  for (int job = 0; job < 2; ++job) {
    InputGatherer gatherer(here_.context, task_, ListOf({Pooled("u")}));
    ASSERT_EQ(gatherer.Gather(), std::nullopt);
    EXPECT_EQ(BytesOf(gatherer, 0), bytes_);
  }
  EXPECT_THAT(from_, ::testing::ElementsAre("there"));
  EXPECT_TRUE(here_.cache->Keeps("u"));
  EXPECT_EQ(here_.copies.published(), 1);
}

TEST_F(InputGathererTest, AWrittenInputGetsACopyOfItsOwn) {
  KeepThere("u", bytes_);
  Input written = Pooled("u");
  written.cache_name.clear();
  InputGatherer gatherer(here_.context, task_, ListOf({Pooled("u"), written}));
  ASSERT_EQ(gatherer.Gather(), std::nullopt);
  EXPECT_EQ(BytesOf(gatherer, 1), bytes_);
  gatherer.region(1)->bytes()[0] = 'y';
  EXPECT_EQ(BytesOf(gatherer, 0), bytes_);
}

TEST_F(InputGathererTest, NeverAcceptsBytesThatAreMissingOrDifferent) {
  KeepThere("other", std::string(bytes_.size(), 'y'));
  for (const std::string name : {"missing", "other"}) {
    InputGatherer gatherer(here_.context, task_, ListOf({Pooled(name)}));
    const v1::Failure failure = FailureOf(gatherer);
    EXPECT_EQ(failure.kind(), v1::Failure::INPUT);
    EXPECT_THAT(failure.message(), HasSubstr("cannot fetch `" + name + "` from there"));
    EXPECT_FALSE(here_.cache->Keeps(name));
  }
}

TEST_F(InputGathererTest, NotesALateClientAndTakesItsInputWhenItComes) {
  std::promise<void> late;
  InputList list = ListOf({InputOf(Input::Origin::kClient, "sent", bytes_.size())});
  list.on_client_late = [&] { late.set_value(); };
  InputGatherer gatherer(here_.context, task_, std::move(list));
  EXPECT_FALSE(gatherer.TryReserve());
  const std::jthread client([&] {
    late.get_future().wait();
    Must(Must(transport::Peer::Connect(here_.context.endpoint, {})).Put("sent", bytes_));
  });
  ASSERT_EQ(gatherer.Gather(), std::nullopt);
  EXPECT_EQ(BytesOf(gatherer, 0), bytes_);
  EXPECT_THAT(from_, ::testing::ElementsAre("the client"));
}

TEST_F(InputGathererTest, ARecallEndsTheWaitForAClient) {
  InputList list = ListOf({InputOf(Input::Origin::kClient, "sent", bytes_.size())});
  list.on_client_late = [&] { task_.Recall(); };
  InputGatherer gatherer(here_.context, task_, std::move(list));
  EXPECT_THAT(FailureOf(gatherer).message(), HasSubstr("taken back"));
}

TEST_F(InputGathererTest, WaitsForMemoryThatAnotherJobHasButNotForMoreThanThereIs) {
  const Input most = InputOf(Input::Origin::kZeros, "most", kBudgetBytes / 4 * 3);
  auto first = std::make_unique<InputGatherer>(here_.context, task_, ListOf({most}));
  ASSERT_TRUE(first->TryReserve());
  InputGatherer second(here_.context, task_, ListOf({most}));
  EXPECT_FALSE(second.TryReserve());
  const std::jthread other([&] { first.reset(); });
  EXPECT_EQ(second.Gather(), std::nullopt);

  InputGatherer too_large(here_.context, task_, ListOf({most, most}));
  EXPECT_EQ(FailureOf(too_large).kind(), v1::Failure::LAUNCH);
}

}  // namespace
}  // namespace encke::worker
