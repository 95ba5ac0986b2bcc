// The calls that wait for jobs, and the leases that tie attached jobs to them.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "broker/caller.h"
#include "broker/core.h"
#include "tuplespace/journal.h"

namespace encke::broker {

struct Waiter {
  std::shared_ptr<Caller> caller;
  uint64_t tag = 0;
  // It holds the job's inputs, and would submit the job again if the broker lost it.
  bool submitter = false;
  bool told_blocked = false;
};

class Waiters {
 public:
  Waiters(Core& core, tuplespace::Journal& journal);

  absl::Status CheckRoom() const;
  // Answers when the job has a result, which it may have already. It has that or a request.
  void Add(const std::string& key, Waiter waiter);
  // The lease of the caller's attached jobs.
  absl::StatusOr<uint64_t> LeaseOf(const Caller& caller, absl::Time now);
  // The caller has gone. Its jobs wait a little for it to come back on another call.
  void Drop(const Caller& caller, absl::Time now);

  // For a settled core. Renews leases, sends results that have waited, and tells waiters of jobs
  // that no device can run. Returns when it next wants to run.
  absl::Time Advance(absl::Time now);

 private:
  struct Interest {
    uint64_t lease = 0;
    absl::flat_hash_set<std::string> keys;
  };
  // Results wait here while their caller is behind, since the stream would hold them in memory.
  struct Outbox {
    std::shared_ptr<Caller> caller;
    std::deque<std::pair<uint64_t, tuplespace::TupleRef>> tagged_results;
  };
  using Group = absl::InlinedVector<Waiter, 1>;

  void Observe(const tuplespace::Change& change);
  void DeliverWhenDurable(const Waiter& waiter, tuplespace::TupleRef result);
  // Returns whether it is then empty.
  static bool Flush(Outbox& outbox);
  void TellIfBlocked(const std::string& key, Group& group) const;

  Core& core_;
  tuplespace::Journal& journal_;
  // Ordered, so that a simulation repeats.
  absl::btree_map<std::string, Group> groups_;
  size_t count_ = 0;
  absl::flat_hash_map<const Caller*, Interest> interests_;
  absl::flat_hash_map<const Caller*, Outbox> outboxes_;
  // Jobs that may have become blocked.
  std::vector<std::string> unchecked_;
  bool devices_changed_ = false;
  absl::Time next_renewal_ = absl::InfinitePast();
};

}  // namespace encke::broker
