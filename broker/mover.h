// Takes `move` tuples to their outcomes, saves the buffers of workers that drain, and in a cluster
// sends durable buffers to and from the store.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/lineage.h"

namespace encke::broker {

// The same move has the same key, so that it is made once.
std::string KeyOf(const v1::Move& move);

// Of the workers that stay and have room for so many bytes, the one with the fewest buffers.
std::optional<std::string> EmptiestWorker(const tuplespace::Space& space, const Catalog& catalog,
                                          uint64_t size_bytes);

class Mover {
 public:
  Mover(const tuplespace::Space& space, Catalog& catalog, Lineage& lineage)
      : space_(space), catalog_(catalog), lineage_(lineage) {}

  void Observe(const tuplespace::Change& change);
  void Touch(const std::string& key) { touched_.insert(key); }
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const { return next_rescue_; }

 private:
  struct Tracked {
    v1::Move move;
    // The broker has asked for it, not a client.
    bool is_rescue;
  };

  std::optional<v1::Transaction> Reconcile(const std::string& key, absl::Time now);
  std::optional<v1::Transaction> Start(const std::string& key, const v1::Move& move,
                                       absl::Time now);
  v1::Transaction Conclude(const std::string& key, const v1::Report& report, absl::Time now);
  void Rescue(absl::Time now, std::vector<v1::Transaction>& transactions);
  void UseStore(absl::Time now, std::vector<v1::Transaction>& transactions);
  // `reason` is the draining worker, if there is one.
  void AddRescue(const v1::Buffer& buffer, v1::Move move, const std::string& reason, absl::Time now,
                 std::vector<v1::Transaction>& transactions) const;
  void NoteIfDueInStore(const v1::Buffer* buffer);

  const tuplespace::Space& space_;
  Catalog& catalog_;
  Lineage& lineage_;
  std::map<std::string, Tracked> moves_;
  std::set<std::string> touched_;
  size_t rescues_ = 0;
  // Buffers whose rescue failed, and when it may be tried again.
  std::map<std::string, absl::Time> unrescued_;
  // The keys of buffers that a worker must fetch from the store, or send to it.
  std::set<std::string> for_store_;
  absl::Time next_rescue_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
