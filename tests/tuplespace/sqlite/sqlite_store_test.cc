// Tests of what is particular to the SQLite store.
#include "tuplespace/sqlite/sqlite_store.h"

#include <sqlite3.h>

#include <csignal>

#include "base/channel.h"
#include "base/clock.h"
#include "base/process.h"
#include "tests/tuplespace/fixtures.h"

namespace encke::tuplespace {
namespace {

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

}  // namespace
}  // namespace encke::tuplespace
