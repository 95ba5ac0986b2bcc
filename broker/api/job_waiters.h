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
  // This call submitted the job, has its inputs, and would submit it again if the broker lost it.
  bool submitter = false;
  // JobWaiters sets the rest. `checked` means that TellIfBlocked has seen this waiter.
  bool checked = false;
  bool told_blocked = false;
  Quota::Charge charge;
};

class JobWaiters {
 public:
  JobWaiters(Core& core, tuplespace::Journal& journal, const Limits& limits);

  // Submitters count apart from other waiters, so that no number of waits refuses a submission.
  absl::Status CheckWaitLimit(const JobCall& call, bool submitter) const;
  // Answers once the job has a result, which may be at once. The job must exist.
  void Add(const std::string& key, Waiter waiter);
  // The lease of the call's attached jobs, which is granted on first use.
  absl::StatusOr<uint64_t> LeaseOf(const JobCall& call, absl::Time now);
  // The call has closed. Its jobs last a little longer, so that the client can reconnect.
  void Drop(const JobCall& call, absl::Time now);

  // Renews leases, sends queued results, and tells waiters if no device can run their jobs. The
  // core must be settled. Returns when it must next run.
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
  // Results queue here while their client reads slowly, since the stream would hold them in memory.
  struct ResultQueue {
    std::shared_ptr<JobCall> call;
    std::deque<Delivery> deliveries;
  };

  void Observe(const tuplespace::Change& change);
  void DeliverWhenDurable(const Waiter& waiter, tuplespace::TupleRef result);
  void Deliver(const Waiter& waiter, const tuplespace::TupleRef& result);
  // Sends as many results as it may. Returns whether the queue is then empty.
  bool Flush(ResultQueue& queue);
  void TellIfBlocked(const std::string& key, Group& group, bool only_new) const;

  Core& core_;
  tuplespace::Journal& journal_;
  // By job. Ordered, so that a simulation is deterministic.
  absl::btree_map<std::string, Group> groups_;
  const Limit user_streams_;
  Quota submissions_;
  Quota waits_;
  absl::flat_hash_map<const JobCall*, CallState> calls_;
  absl::flat_hash_map<const JobCall*, ResultQueue> result_queues_;
  // By job. Waits for one finished job share its result, which the space would copy for each.
  absl::flat_hash_map<std::string, tuplespace::TupleRef> shared_results_;
  // The bytes of results that each user has been sent in this turn.
  absl::flat_hash_map<std::string, uint64_t> sent_bytes_;
  // Some results wait only because their user has had its share of this turn.
  bool over_share_ = false;
  // Jobs that may have become blocked.
  std::vector<std::string> unchecked_;
  bool devices_changed_ = false;
  absl::Time next_renewal_ = absl::InfinitePast();
};

}  // namespace encke::broker
