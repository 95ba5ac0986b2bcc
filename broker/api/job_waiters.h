// The calls that wait for jobs, and the leases that tie attached jobs to them.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/quota.h"
#include "broker/api/job_call.h"
#include "broker/scheduler/core.h"
#include "tuplespace/journal.h"

namespace encke::broker {

struct Waiter {
  std::shared_ptr<JobCall> call;
  uint64_t tag = 0;
  // It holds the job's inputs, and would submit the job again if the broker lost it.
  bool submitter = false;
  // The rest is set by JobWaiters.
  bool checked = false;
  bool told_blocked = false;
  Quota::Charge charge;
};

class JobWaiters {
 public:
  JobWaiters(Core& core, tuplespace::Journal& journal, const Limits& limits);

  // Submitters count apart from other waiters, so that no number of waits refuses a submission.
  absl::Status CheckWaitLimit(const JobCall& call, bool submitter) const;
  // Answers when the job has a result, which it may have already. It has that or a request.
  void Add(const std::string& key, Waiter waiter);
  // The lease of the caller's attached jobs.
  absl::StatusOr<uint64_t> LeaseOf(const JobCall& call, absl::Time now);
  // The caller has gone. Its jobs wait a little for it to come back on another call.
  void Drop(const JobCall& call, absl::Time now);

  // For a settled core. Renews leases, sends results that have waited, and tells waiters of jobs
  // that no device can run. Returns when it next wants to run.
  absl::Time Turn(absl::Time now);

 private:
  // The waiters of one job, in the order of their arrival.
  using Group = std::list<Waiter>;
  struct CallState {
    uint64_t lease = 0;
    // By job.
    absl::flat_hash_map<std::string, absl::InlinedVector<Group::iterator, 1>> waiters;
  };
  struct Delivery {
    uint64_t tag = 0;
    tuplespace::TupleRef result;
    Quota::Charge charge;
  };
  // Results wait here while their caller is behind, since the stream would hold them in memory.
  struct ResultQueue {
    std::shared_ptr<JobCall> call;
    std::deque<Delivery> deliveries;
  };

  void Observe(const tuplespace::Change& change);
  void DeliverWhenDurable(const Waiter& waiter, tuplespace::TupleRef result);
  void Deliver(const Waiter& waiter, const tuplespace::TupleRef& result);
  // Returns whether it is then empty.
  bool Flush(ResultQueue& queue);
  void TellIfBlocked(const std::string& key, Group& group, bool only_new) const;

  Core& core_;
  tuplespace::Journal& journal_;
  // Ordered, so that a simulation repeats.
  absl::btree_map<std::string, Group> groups_;
  const Limit user_streams_;
  Quota submissions_;
  Quota waits_;
  absl::flat_hash_map<const JobCall*, CallState> calls_;
  absl::flat_hash_map<const JobCall*, ResultQueue> result_queues_;
  // By job. The space would give each wait for a finished job a copy of its own.
  absl::flat_hash_map<std::string, tuplespace::TupleRef> shared_results_;
  // By user, in this turn.
  absl::flat_hash_map<std::string, uint64_t> sent_bytes_;
  // Some results wait only because their user has had its share of this turn.
  bool over_share_ = false;
  // Jobs that may have become blocked.
  std::vector<std::string> unchecked_;
  bool devices_changed_ = false;
  absl::Time next_renewal_ = absl::InfinitePast();
};

}  // namespace encke::broker
