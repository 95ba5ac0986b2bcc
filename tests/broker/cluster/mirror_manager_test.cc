#include "broker/cluster/mirror_manager.h"

#include "base/files.h"
#include "proto/schema.h"
#include "tests/support/support.h"
#include "tuplespace/sqlite/sqlite_store.h"

namespace encke::broker {
namespace {

using testing::Must;
using testing::Proto;

TEST(CountMirrors, ABufferIsExposedUntilTheRecordOfItsCopiesIsDurable) {
  const TemporaryFolder folder = Must(TemporaryFolder::Create());
  const auto store = Must(tuplespace::OpenSqliteStore(folder.path() / "space.db"));
  const auto space = Must(tuplespace::Space::Open(*store, absl::UnixEpoch()));
  rpc::Loop loop;
  tuplespace::Journal journal(*space, *store, loop,
                              [](const absl::Status& status) { ADD_FAILURE() << status; });
  const auto exposed_buffers = [&] {
    auto state = Proto<v1::ClusterState>("brokers { address: 'a' } brokers { address: 'b' }");
    CountMirrors(*space, &journal, state);
    return state.exposed_buffers();
  };

  v1::Transaction transaction;
  schema::AddPut(transaction, schema::kMirror, "buffer",
                 Proto<v1::Mirror>("nodes: ['broker a', 'broker b']"));
  Must(space->Apply(std::move(transaction)));
  EXPECT_EQ(exposed_buffers(), 1U);
  Must(journal.Flush());
  EXPECT_EQ(exposed_buffers(), 0U);
}

}  // namespace
}  // namespace encke::broker
