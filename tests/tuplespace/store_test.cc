// What any store does, what is particular to SQLite's, and the journal on top of them.
#include <sqlite3.h>

#include <csignal>

#include "base/channel.h"
#include "base/clock.h"
#include "base/process.h"
#include "tests/tuplespace/fixtures.h"
#include "tuplespace/journal.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::tuplespace {
namespace {

using Entries = std::map<std::string, std::string>;

class StoreTest : public ::testing::Test {
 protected:
  Entries Begin(Store& store) {
    Entries entries;
    position_ = Must(store.BeginTerm([&](const std::string& key, const std::string& value) {
      entries[key] = value;
      return absl::OkStatus();
    }));
    return entries;
  }

  const TemporaryFolder folder_ = Must(TemporaryFolder::Create());
  const std::filesystem::path file_ = folder_.path() / "it's a space?.db";
  Position position_;
};

class SqliteStoreTest : public StoreTest {
 protected:
  void Populate(const std::string& value) {
    const std::unique_ptr<Store> store = Must(OpenSqliteStore(file_));
    Begin(*store);
    Must(store->Commit({position_.term, 1, {{"t/0000000000000001", value}}}));
  }

  // Gives the last value that the statements produce.
  std::string Sql(const char* sql) {
    sqlite3* database = nullptr;
    std::string last;
    const auto keep = [](void* text, int, char** values, char**) {
      *static_cast<std::string*>(text) = values[0];
      return 0;
    };
    EXPECT_EQ(sqlite3_open(file_.c_str(), &database), SQLITE_OK);
    EXPECT_EQ(sqlite3_exec(database, sql, keep, &last, nullptr), SQLITE_OK);
    sqlite3_close(database);
    return last;
  }

  void ExpectRefusedAndUntouched(const std::string& cause) {
    const std::string before = Must(ReadFile(file_, kGiB));
    EXPECT_TRUE(FailsWith(OpenSqliteStore(file_), cause));
    EXPECT_TRUE(Must(ReadFile(file_, kGiB)) == before);
  }
};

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

TEST_F(SqliteStoreTest, RefusesANewerSchema) {
  Populate("value");
  EXPECT_EQ(Sql("PRAGMA journal_mode"), "wal");
  Sql("PRAGMA user_version = 2");
  ExpectRefusedAndUntouched("newer Encke (schema 2");
}

TEST_F(SqliteStoreTest, RefusesWhatIsNotItsOwn) {
  Sql("CREATE TABLE recipes (name)");
  ExpectRefusedAndUntouched("another program's database");
  for (const size_t bytes : {1, 5000}) {
    Must(WriteFile(file_, std::string(bytes, 'x')));
    ExpectRefusedAndUntouched("is no database");
  }
  EXPECT_TRUE(FailsWith(OpenSqliteStore(folder_.path() / "absent/db"), "folder must exist"));
}

TEST_F(SqliteStoreTest, RefusesDamage) {
  Populate("a value to damage");
  EXPECT_TRUE(FailsWith(Space::Open(*Must(OpenSqliteStore(file_)), Now()), "not a tuple"));
  std::string bytes = Must(ReadFile(file_, kGiB));
  bytes.at(bytes.find("to damage")) ^= 1;
  Must(WriteFile(file_, bytes));
  ExpectRefusedAndUntouched("fails its checksum");
  Must(WriteFile(file_, bytes.substr(0, bytes.size() / 2)));
  ExpectRefusedAndUntouched("restore it from a backup");
}

TEST_F(SqliteStoreTest, KillingTheWriterLosesNothingAcknowledgedAndSplitsNoTransaction) {
  for (const int wanted : {1, 50, 333, 7}) {
    auto [channel, theirs] = Must(Channel::Pair());
    const Process writer =
        Must(Process::Start({.program = InstallPrefix() / "bin/tuplespace_writer",
                             .arguments = {file_},
                             .descriptors = {{1, theirs.get()}}}));
    theirs = Fd();
    uint64_t acknowledged = 0;
    const std::span<char> bytes(reinterpret_cast<char*>(&acknowledged), sizeof acknowledged);
    int count = 0;
    while (channel.ReceiveBytes(bytes, After(kTimeout)).ok()) {
      if (++count == wanted) writer.Signal(SIGKILL);
    }
    ASSERT_EQ(Must(writer.Wait(After(kTimeout))).signal, SIGKILL);

    const std::unique_ptr<Space> space = Must(Space::Open(*Must(OpenSqliteStore(file_)), Now()));
    const std::vector<TuplePtr> steps = space->Read(Proto<v1::Template>("type: 'step'"), SIZE_MAX);
    ASSERT_GE(steps.size(), acknowledged);
    for (size_t i = 0; i < steps.size(); ++i) ASSERT_EQ(steps[i]->key(), absl::StrCat(i + 1));
    EXPECT_EQ(space->Find("last", "last")->body().value(), absl::StrCat(steps.size()));
  }
}

class JournalTest : public StoredSpace {
 protected:
  using Mode = FaultyStore::Mode;

  void Write(const std::string& key) {
    Must(space_->Apply(Ops(OutOp("a", key))));
    journal_->WhenDurable([this, key] { durable_ += key; });
  }

  size_t CountAfterCrash() {
    journal_.reset();
    Reopen();
    return space_->Read({}, SIZE_MAX).size();
  }

  rpc::Loop loop_;
  std::string durable_;
  std::vector<absl::Status> fatal_;
  std::unique_ptr<Journal> journal_ = std::make_unique<Journal>(
      *space_, *store_, loop_, [this](const absl::Status& status) { fatal_.push_back(status); });
};

TEST_F(JournalTest, WhatChangesDuringACommitFormsOneBatch) {
  store_->Set(Mode::kStalled);
  for (const char* key : {"1", "2", "3", "4"}) {
    Write(key);
    journal_->Pump(now_);
  }
  EXPECT_EQ(durable_, "");
  store_->Set(Mode::kWorking);
  Must(journal_->Flush());
  EXPECT_EQ(durable_, "1234");
  EXPECT_EQ(store_->commits(), 2);
  EXPECT_EQ(CountAfterCrash(), 4U);
}

TEST_F(JournalTest, ChangesThatNobodyAwaitsAreCommittedLazily) {
  Must(space_->Apply(Ops(OutOp("a", ""))));
  const absl::Time due = journal_->Pump(now_);
  EXPECT_EQ(due, now_ + Journal::kLazyDelay);
  Must(space_->Apply(Ops(OutOp("a", ""))));
  EXPECT_EQ(journal_->Pump(due - absl::Milliseconds(1)), due);
  EXPECT_TRUE(space_->dirty());
  journal_->Pump(due);
  EXPECT_EQ(CountAfterCrash(), 2U);
}

TEST_F(JournalTest, WaitingOnACleanSpaceCostsNoCommit) {
  journal_->WhenDurable([this] { durable_ = "yes"; });
  EXPECT_EQ(durable_, "");
  journal_->Pump(now_);
  EXPECT_EQ(durable_, "yes");
  EXPECT_EQ(store_->commits(), 0);
}

TEST_F(JournalTest, AFailedCommitIsRepeatedWhateverItsOutcomeWas) {
  for (const Mode mode : {Mode::kFailing, Mode::kFailingAfterWriting}) {
    const std::string before = durable_;
    store_->Set(mode);
    Write(before + "x");
    EXPECT_TRUE(FailsWith(journal_->Flush(), "the disk is full"));
    EXPECT_TRUE(FailsWith(journal_->health(), "cannot save its state"));
    EXPECT_EQ(durable_, before);
    store_->Set(Mode::kWorking);
    const absl::Time retry = journal_->Pump(now_);
    EXPECT_GT(retry, now_);
    EXPECT_EQ(journal_->Pump(retry), absl::InfiniteFuture());
    Must(journal_->Flush());
    Must(journal_->health());
  }
  EXPECT_EQ(durable_, "xxx");
  EXPECT_EQ(CountAfterCrash(), 2U);
}

TEST_F(JournalTest, AFencedStoreIsFatalOnceAndAcknowledgesNothing) {
  Must(Space::Open(*OpenTestStore(file_), now_));
  for (const char* key : {"1", "2"}) {
    Write(key);
    EXPECT_TRUE(FailsWith(journal_->Flush(), "another broker"));
  }
  EXPECT_EQ(fatal_.size(), 1U);
  EXPECT_EQ(durable_, "");
}

}  // namespace
}  // namespace encke::tuplespace
