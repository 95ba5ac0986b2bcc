// Carries out `move` tuples, by assigning them to workers. It also starts moves of its own, to
// fetch stored buffers for jobs and, in a cluster, to send durable buffers to the store.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/buffers/lineage_recovery.h"

namespace encke::broker {

// Identical moves have the same key, so that only one is made.
std::string KeyOf(const v1::Move& move);

// Of the workers that are not draining and whose budget fits the size, the one with fewest buffers.
std::optional<std::string> EmptiestWorker(const tuplespace::Space& space,
                                          const BufferCatalog& catalog, uint64_t size_bytes);

// Adds a move that no client has asked for, unless the same move is under way. `reason` is the
// draining worker from which it saves the buffer, or else kOutside.
void AddInternalMove(const tuplespace::Space& space, const v1::Buffer& buffer, v1::Move move,
                     const std::string& reason, absl::Time now, std::vector<v1::Transaction>& out);

// Records that the broker's store has the array's bytes. A cluster's store does this by itself.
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
    // As for AddInternalMove. Empty for a client's move.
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
  // How many moves for `for_store_` are under way.
  size_t store_moves_ = 0;
  // The buffers whose move to or from the store failed, and when it may be tried again.
  std::map<std::string, absl::Time> store_retries_;
  // The keys of buffers that a worker must fetch from the store, or send to it.
  std::set<std::string> for_store_;
  absl::Time next_store_moves_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
