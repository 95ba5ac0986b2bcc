// Garbage collection for the broker's store: deletes the buffers that no tuple refers to.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "broker/store/blob_store.h"
#include "broker/store/state_folder.h"
#include "storage/mirror_store.h"
#include "tuplespace/journal.h"

namespace encke::broker {

class BlobCollector {
 public:
  BlobCollector(BlobStore& store, tuplespace::Journal& journal, const StateFolder& folder)
      : store_(store), journal_(journal), folder_(folder) {}

  void Observe(const tuplespace::Change& change);
  // Deletes the buffer unless a tuple refers to it. The deletion waits until the space is durable,
  // since a crash could otherwise bring back a tuple that refers to the buffer.
  void Discard(const std::string& buffer);
  // While a tuple is held, the buffers that it refers to stay, even if it has left the space.
  void Hold(const tuplespace::TuplePtr& tuple);
  void Release(const tuplespace::TuplePtr& tuple);
  std::vector<std::string> ReferencedBy(const tuplespace::TuplePtr& referrer) const;
  // Discards this pool's buffers that have long been unreferenced. Returns when it must next run.
  absl::Time Turn(absl::Time now);

 private:
  BlobStore& store_;
  tuplespace::Journal& journal_;
  const StateFolder& folder_;
  absl::flat_hash_map<std::string, size_t> references_;
  absl::flat_hash_map<std::string, uint64_t> last_discard_;
  uint64_t discards_ = 0;
  storage::OrphanTracker orphans_;
  absl::Time next_sweep_ = absl::InfinitePast();
};

}  // namespace encke::broker
