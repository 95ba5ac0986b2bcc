// The requests that wait for tuples: blocked transactions and standing takes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tuplespace/service/reply_stream.h"
#include "tuplespace/service/search_budget.h"
#include "tuplespace/service/service.h"
#include "tuplespace/service/template_index.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

struct Request {
  std::shared_ptr<ReplyStream> caller;
  uint64_t tag = 0;
  v1::Transaction transaction;
};

// A waiter is tried again only after a change that concerns it, and in the order of arrival.
class Waiters {
 public:
  // Applies a request and arranges its answer. If it returns an error, the request is unanswered.
  using Attempt = std::function<absl::Status(Request&)>;

  // `existing_bytes` counts the already held tuples that each client's new takes were sent.
  Waiters(Space& space, const ServiceLimits& limits, SearchBudget& searches, Quota& existing_bytes,
          Attempt attempt);

  // Tries a request that OpenRequest has counted, and while it has no match keeps it until
  // `deadline`. If this returns an error, the caller must answer the request with that error.
  absl::Status Block(Request request, absl::Time deadline);
  // The request's transaction is one `in` under a lease.
  absl::Status AddTake(Request request, uint32_t credits);

  // Takes pause while their caller is congested.
  void ResumeTakes(const ReplyStream& caller);
  void EndTakes(const ReplyStream& caller);
  void EndAll(const ReplyStream& caller);

  void Observe(const Change& change);
  // Returns the next deadline.
  absl::Time Advance(absl::Time now);

 private:
  // Identifies a waiter. Tickets rise in the order of arrival.
  using Ticket = uint64_t;
  using Tickets = absl::btree_set<Ticket>;

  struct Held {
    TuplePtr tuple;
    Quota::Charge charge;
  };
  struct Take {
    uint32_t credits = 0;
    absl::btree_map<uint64_t, Held> held;
  };
  struct Waiter {
    Request request;
    std::optional<Take> take;
    // Only a blocked transaction has a deadline.
    absl::Time deadline = absl::InfiniteFuture();
    uint64_t bytes = 0;
    // Only a client's waiters are charged to quotas.
    Quota::Charge count_charge;
    Quota::Charge bytes_charge;
    // The leases that the transaction names. They are copied, since success moves its tuples out.
    std::vector<uint64_t> leases;
  };

  absl::Status Reserve(Waiter& waiter);
  void CountShared(const Waiter& waiter, int sign);
  Ticket Insert(Waiter waiter);
  void Erase(Ticket ticket);
  void Refuse(Ticket ticket, const absl::Status& status);
  void RefuseAllOf(const std::string& client, const absl::Status& status);
  std::vector<Ticket> TicketsOf(const ReplyStream& caller) const;

  // Serves the waiters from the changes of this turn so far, so that no new request overtakes them.
  void CatchUp();
  void RefuseThoseWithEndedLeases();
  void ServeReady();
  void ServeTake(Ticket ticket, Waiter& waiter);
  void ReturnCredit(const Change& change, int64_t& fields_left);
  void Wake(const Change& change, int64_t& fields_left);

  Space& space_;
  const ServiceLimits limits_;
  SearchBudget& searches_;
  Quota& existing_bytes_;
  const Attempt attempt_;
  Quota counts_;
  Quota bytes_;

  Ticket last_ticket_ = 0;
  std::map<Ticket, Waiter> waiters_;
  TemplateIndex index_;
  absl::flat_hash_map<const ReplyStream*, Tickets> by_caller_;
  absl::flat_hash_map<uint64_t, Tickets> by_lease_;
  absl::btree_set<std::pair<absl::Time, Ticket>> deadlines_;
  Tickets ready_;
  // These three count only the waiters of workers and admins.
  size_t take_count_ = 0;
  size_t blocked_count_ = 0;
  uint64_t blocked_bytes_ = 0;
  uint64_t observed_count_ = 0;
  uint64_t ended_lease_count_ = 0;
};

}  // namespace encke::tuplespace
