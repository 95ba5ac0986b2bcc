// Tests of the contract that every store keeps.
#include "tests/tuplespace/fixtures.h"

namespace encke::tuplespace {
namespace {

TEST_F(StoreTest, KeepsBatchesAcrossReopening) {
  const std::string odd("'); DROP TABLE entries; --\0\xff", 28);
  {
    const std::unique_ptr<Store> store = OpenTestStore(file_);
    EXPECT_EQ(Begin(*store), Entries());
    Must(store->Commit({1, 1, {{"a", "1"}, {"b", "2"}, {odd, odd}}}));
    Must(store->Commit({1, 2, {{"a", std::nullopt}, {"b", ""}}}));
  }
  EXPECT_EQ(Begin(*OpenTestStore(file_)), (Entries{{"b", ""}, {odd, odd}}));
  EXPECT_EQ(position_.term, 2U);
}

TEST_F(StoreTest, TakesOnlyTheNextBatchOfTheCurrentTerm) {
  const std::unique_ptr<Store> store = OpenTestStore(file_);
  Begin(*store);
  Must(store->Commit({1, 1, {{"a", "first"}}}));
  Must(store->Commit({1, 1, {{"a", "repeated"}}}));
  EXPECT_TRUE(FailsWith(store->Commit({1, 3, {{"a", "early"}}}), "does not follow"));
  Begin(*OpenTestStore(file_));
  EXPECT_TRUE(absl::IsFailedPrecondition(store->Commit({1, 2, {{"a", "fenced"}}})));
  EXPECT_EQ(Begin(*store), (Entries{{"a", "first"}}));
}

// etcd takes 128 operations and 1.5 MiB at once.
TEST_F(StoreTest, ABatchHasNoLimitOfWritesOrBytes) {
  Entries entries = {{"huge", std::string(9 * kMiB, 'h')}};
  for (int i = 0; i < 20'000; ++i) entries[absl::StrCat(i)] = absl::StrCat(i * i);
  Batch batch{1, 1};
  for (const auto& [key, value] : entries) batch.writes.push_back({key, value});
  const std::unique_ptr<Store> store = OpenTestStore(file_);
  Begin(*store);
  Must(store->Commit(batch));
  EXPECT_TRUE(Begin(*OpenTestStore(file_)) == entries);
}

}  // namespace
}  // namespace encke::tuplespace
