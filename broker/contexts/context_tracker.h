// Gives each open context the reservation that its client asks for, ends reservations whose workers
// have gone, and advises moves. Only a client starts a new epoch, since only it can restore the
// context's memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/contexts/program_history.h"
#include "broker/placement/matchmaker.h"
#include "encke/v1/context.pb.h"

namespace encke::broker {

class ContextTracker {
 public:
  ContextTracker(const tuplespace::Space& space, const BufferCatalog& catalog,
                 Matchmaker& matchmaker)
      : space_(space), catalog_(catalog), matchmaker_(matchmaker) {}

  void Observe(const tuplespace::Change& change);
  std::vector<v1::Transaction> Step(absl::Time now);

 private:
  struct Tracked {
    // The device on whose load the context counts.
    std::string device;
    // The key of an assignment whose worker's lease has ended.
    std::string returned;
    absl::Time next_comparison = absl::InfinitePast();
  };

  // Brings the context one step nearer to what its tuples imply.
  void Reconcile(v1::Context& context, Tracked& tracked, absl::Time now,
                 v1::Transaction& transaction);
  // Returns whether the worker had written any.
  bool TakeUsage(const std::string& assignment, v1::Context& context);
  std::optional<v1::Failure> WhyEnded(const std::string& assignment, const v1::Context& context,
                                      const Tracked& tracked) const;
  void Place(v1::Context& context, absl::Time now, v1::Transaction& transaction) const;
  void Review(v1::Context& context, Tracked& tracked, bool has_new_usage, absl::Time now) const;
  void SetLoad(const std::string& key, const v1::Context* context, Tracked& tracked);

  const tuplespace::Space& space_;
  const BufferCatalog& catalog_;
  Matchmaker& matchmaker_;
  // The open contexts. These are ordered, so that a simulation is deterministic.
  absl::btree_map<std::string, Tracked> tracked_;
  absl::btree_set<std::string> dirty_;
  // The keys under which workers have written reports or usage, which may be of old epochs.
  absl::btree_set<std::string> answered_;
  ProgramHistory history_;
  bool devices_changed_ = false;
};

}  // namespace encke::broker
