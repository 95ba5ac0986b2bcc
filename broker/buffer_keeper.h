// Removes from the broker's store the buffers that no request, recipe, result or kernel names.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "transport/disk_store.h"
#include "tuplespace/journal.h"
#include "tuplespace/space.h"

namespace encke::broker {

class BufferKeeper {
 public:
  BufferKeeper(transport::DiskStore& store, tuplespace::Journal& journal)
      : store_(store), journal_(journal) {}

  void Observe(const tuplespace::Change& change);
  // Removes the buffer unless a tuple names it. That waits for the disk, since after a crash the
  // tuple that last named it could be back.
  void Discard(const std::string& buffer);
  // Discards what was put long ago and never named. Returns when it next wants to run.
  absl::Time Sweep(absl::Time now);

 private:
  transport::DiskStore& store_;
  tuplespace::Journal& journal_;
  absl::flat_hash_map<std::string, size_t> references_;
  absl::flat_hash_map<std::string, uint64_t> last_discard_;
  uint64_t discards_ = 0;
  absl::flat_hash_map<std::string, absl::Time> orphans_since_;
  absl::Time next_sweep_ = absl::InfinitePast();
};

}  // namespace encke::broker
