// Takes `move` tuples to their outcomes, fetches stored buffers for the jobs that need them, and in
// a cluster sends durable buffers to the store.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/buffers/lineage_recovery.h"

namespace encke::broker {

// The same move has the same key, so that it is made once.
std::string KeyOf(const v1::Move& move);

// Of the workers that stay and have room for so many bytes, the one with the fewest buffers.
std::optional<std::string> EmptiestWorker(const tuplespace::Space& space,
                                          const BufferCatalog& catalog, uint64_t size_bytes);

// Queues a move that no client has asked for. `reason` is the draining worker from which it saves
// the buffer, or kOutside. Unset if the same move is under way.
void AddInternalMove(const tuplespace::Space& space, const v1::Buffer& buffer, v1::Move move,
                     const std::string& reason, absl::Time now, std::vector<v1::Transaction>& out);

// On SQLite: records that the broker's store has these bytes of a buffer.
void MarkStored(v1::Transaction& transaction, const v1::Array& array);

class BufferMover {
 public:
  BufferMover(const tuplespace::Space& space, BufferCatalog& catalog, LineageRecovery& recovery)
      : space_(space), catalog_(catalog), recovery_(recovery) {}

  void Observe(const tuplespace::Change& change);
  void MarkDirty(const std::string& key) { dirty_.insert(key); }
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const { return next_store_moves_; }

 private:
  struct TrackedMove {
    v1::Move move;
    // As for InternalMove. Empty for a client's.
    std::string reason;
  };

  std::optional<v1::Transaction> Reconcile(const std::string& key, absl::Time now);
  std::optional<v1::Transaction> Start(const std::string& key, const v1::Move& move,
                                       absl::Time now);
  v1::Transaction Finish(const std::string& key, const v1::Report& report, absl::Time now);
  void StartStoreMoves(absl::Time now, std::vector<v1::Transaction>& transactions);
  void NoteIfNeedsStoring(const v1::Buffer* buffer);

  const tuplespace::Space& space_;
  BufferCatalog& catalog_;
  LineageRecovery& recovery_;
  std::map<std::string, TrackedMove> moves_;
  std::set<std::string> dirty_;
  // How many of them are for `for_store_`.
  size_t store_moves_ = 0;
  // Buffers for which such a move failed, and when it may be tried again.
  std::map<std::string, absl::Time> store_retries_;
  // The keys of buffers that a worker must fetch from the store, or send to it.
  std::set<std::string> for_store_;
  absl::Time next_store_moves_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
