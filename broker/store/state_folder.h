// What a broker keeps in its state folder apart from tuples, on SQLite or in a cluster.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "base/buffer_owners.h"
#include "storage/disk_store.h"
#include "tuplespace/space.h"

namespace encke::broker {

// The ids by which nodes tell this pool from others. Empty until a leader has written them.
std::vector<std::string> PoolIds(const tuplespace::Space& space);

// The simulation uses a default-constructed one, which has no files.
struct StateFolder {
  // `store` is the name of the sub-folder for large buffers.
  static absl::StatusOr<StateFolder> Open(const std::filesystem::path& path,
                                          const std::string& store);

  // Records that buffers stored from now on belong to this pool. Returns false, and does nothing,
  // if the pool has no id yet.
  bool JoinPool(const tuplespace::Space& space) const;
  // Whether a stored buffer may be another pool's, and so must stay even if no tuple names it.
  bool IsForeign(const std::string& buffer) const { return owners && owners->IsForeign(buffer); }

  std::filesystem::path path;
  std::shared_ptr<storage::DiskStore> buffers;
  std::shared_ptr<BufferOwners> owners;
  tuplespace::SpillPolicy spill;
};

}  // namespace encke::broker
