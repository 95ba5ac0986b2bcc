// Tests of tuples whose bodies are spilled to disk.
#include <malloc.h>

#include <thread>

#include "base/files.h"
#include "tests/support/support.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {
namespace {

class Spilling : public ::testing::Test {
 protected:
  static constexpr size_t kBodyBytes = 10'000;

  static std::string BodyOf(int number) {
    std::string body(kBodyBytes, static_cast<char>(number));
    return body;
  }

  void Write(int number) {
    auto transaction = testing::Proto<v1::Transaction>(
        absl::StrCat("operations { out { replace: true tuple { type: 'big' key: '", number % 10,
                     "' fields { name: 'n' value { integer: ", number, " } } } } }"));
    transaction.mutable_operations(0)->mutable_out()->mutable_tuple()->mutable_body()->set_value(
        BodyOf(number));
    testing::Must(space_.Apply(transaction));
  }

  TemporaryFolder folder_ = testing::Must(TemporaryFolder::Create());
  Space space_{SpillPolicy{.file = testing::Must(SpillFile::Create(folder_.path())),
                           .applies_to = [](const v1::Tuple&) { return true; },
                           .counts_toward_capacity = false,
                           .window_bytes = 0}};
};

TEST_F(Spilling, BodiesLeaveMemoryAndComeBackWhole) {
  for (int number = 0; number < 30; ++number) Write(number);
  EXPECT_LT(space_.bytes(), kBodyBytes);
  const auto found = space_.Read(
      testing::Proto<v1::Template>("conditions { field: 'n' equals { integer: 23 } }"), 10);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0]->body().value(), BodyOf(23));
  for (const tuplespace::Write& write : space_.TakeBatch().writes) {
    EXPECT_GT(write.value->Encode().size(), kBodyBytes);
  }
}

TEST_F(Spilling, AReferenceOutlastsItsTupleAndTheReuseOfTheFile) {
  Write(1);
  const std::vector<TupleRef> snapshot = space_.Snapshot([](const v1::Tuple&) { return true; });
  for (int number = 2; number < 40; ++number) Write(number);
  EXPECT_EQ(snapshot.at(0).Load()->body().value(), BodyOf(1));
  EXPECT_EQ(space_.Find("big", "1")->body().value(), BodyOf(31));
}

TEST_F(Spilling, ABatchLeavesItsBodiesOnDiskUntilTheStoreAsksForEach) {
  for (int number = 0; number < 10; ++number) Write(number);
  const size_t heap_bytes = mallinfo2().uordblks;
  const Batch batch = space_.TakeBatch();
  EXPECT_LT(mallinfo2().uordblks, heap_bytes + kBodyBytes);

  // The space goes on, and replaces every tuple, while another thread commits the batch.
  std::jthread committer([&] {
    for (int number = 0; number < 10; ++number) {
      const tuplespace::Write& write = batch.writes.at(number);
      EXPECT_EQ(testing::Must(DecodeTuple(write.key, write.value->Encode()))->body().value(),
                BodyOf(number));
    }
  });
  for (int number = 10; number < 40; ++number) Write(number);
}

TEST_F(Spilling, AFailedTransactionPutsASpilledTupleBack) {
  Write(1);
  const uint64_t bytes = space_.bytes();
  EXPECT_FALSE(space_
                   .Apply(testing::Proto<v1::Transaction>(
                       "operations { in { template { type: 'big' } } }"
                       "operations { in { template { type: 'absent' } } }"))
                   .ok());
  EXPECT_EQ(space_.bytes(), bytes);
  EXPECT_EQ(space_.Find("big", "1")->body().value(), BodyOf(1));
}

}  // namespace
}  // namespace encke::tuplespace
