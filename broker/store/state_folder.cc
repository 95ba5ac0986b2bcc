#include "broker/store/state_folder.h"

#include "base/log.h"
#include "base/status.h"
#include "broker/requests.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// Selects the tuples to spill: those of staged jobs, which may wait long with their inline inputs
// or outputs. Other jobs' tuples are removed too soon to be worth writing.
bool MayWaitLong(const v1::Tuple& tuple) {
  const std::string& type = tuple.type();
  return (type == schema::kResult || HoldsRequest(tuple)) &&
         schema::HasField(tuple, schema::kStagedField);
}

}  // namespace

std::vector<std::string> PoolIds(const tuplespace::Space& space) {
  const tuplespace::TuplePtr tuple = space.Find(schema::kBroker, schema::kLeaderKey);
  if (!tuple) return {};
  const auto description = schema::Body<v1::BrokerDescription>(*tuple);
  return {description.pool_ids().begin(), description.pool_ids().end()};
}

absl::StatusOr<StateFolder> StateFolder::Open(const std::filesystem::path& path,
                                              const std::string& store) {
  StateFolder folder{.path = path, .spill = {.applies_to = MayWaitLong}};
  ENCKE_ASSIGN(folder.buffers, storage::DiskStore::Open(path / store));
  folder.owners = std::make_shared<BufferOwners>(path / (store + ".owners"));
  ENCKE_ASSIGN(folder.spill.file, tuplespace::SpillFile::Create(path));
  return folder;
}

bool StateFolder::JoinPool(const tuplespace::Space& space) const {
  const std::vector<std::string> ids = PoolIds(space);
  if (ids.empty()) return false;
  const absl::Status status =
      owners ? owners->Join(ids, [this] { return buffers->List(); }) : absl::OkStatus();
  // Every buffer then counts as foreign, which is safe.
  if (!status.ok()) Log("cannot record which pool its buffers are for: ", status.message());
  return true;
}

}  // namespace encke::broker
