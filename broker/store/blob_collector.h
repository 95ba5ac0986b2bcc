// Removes from the broker's store the buffers that no tuple names.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "broker/store/blob_store.h"
#include "broker/store/state_folder.h"
#include "storage/mirror_store.h"
#include "tuplespace/journal.h"
#include "tuplespace/space.h"

namespace encke::broker {

class BlobCollector {
 public:
  BlobCollector(BlobStore& store, tuplespace::Journal& journal, const StateFolder& folder)
      : store_(store), journal_(journal), folder_(folder) {}

  void Observe(const tuplespace::Change& change);
  // Removes the buffer unless a tuple names it. That waits for the disk, since after a crash the
  // tuple that last named it could be back.
  void Discard(const std::string& buffer);
  // The buffers that the tuple names stay while it is held, even if it has left the space.
  void Hold(const v1::Tuple& tuple);
  void Release(const v1::Tuple& tuple);
  std::vector<std::string> ReferencedBy(const v1::Tuple& tuple) const;
  // Discards what was put long ago for this pool, and never named. Returns when it next wants to
  // run.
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
