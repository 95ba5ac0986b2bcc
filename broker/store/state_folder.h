// What a broker has in its state folder beside the tuples' store, on SQLite or in a cluster.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/buffer_owners.h"
#include "storage/disk_store.h"
#include "tuplespace/space.h"

namespace encke::broker {

// Empty until the pool's first leader has made one.
std::vector<std::string> PoolIds(const tuplespace::Space& space);

// One that was not opened, as in the simulation, has nothing.
struct StateFolder {
  // `store` names the folder of its large buffers.
  static absl::StatusOr<StateFolder> Open(const std::filesystem::path& path,
                                          const std::string& store);

  // Records that the buffers which come from now on are this pool's. Returns false, and does
  // nothing, if the pool has no identity yet.
  bool JoinPool(const tuplespace::Space& space) const;
  // Whether a stored buffer may be another pool's, and so must stay even if no tuple names it.
  bool IsForeign(const std::string& buffer) const { return owners && owners->IsForeign(buffer); }

  std::filesystem::path path;
  std::shared_ptr<storage::DiskStore> buffers;
  std::shared_ptr<BufferOwners> owners;
  tuplespace::SpillPolicy spill;
};

}  // namespace encke::broker
