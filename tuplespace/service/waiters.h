// The clients that wait for tuples: blocked transactions and standing takes.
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
  // Applies a request and arranges its answer. After an error it is still unanswered.
  using Attempt = std::function<absl::Status(Request&)>;

  // `copies` counts the stored tuples that each client's takes have inherited.
  Waiters(Space& space, const ServiceLimits& limits, SearchBudget& searches, Quota& copies,
          Attempt attempt);

  // Tries an opened request, and keeps it until `deadline` while it has no match. Whoever
  // gets an error answers the request with it.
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
  // Rises with each arrival.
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
    // For a blocked transaction.
    absl::Time deadline = absl::InfiniteFuture();
    uint64_t bytes = 0;
    // For a client.
    Quota::Charge count_charge;
    Quota::Charge bytes_charge;
    // Kept apart, since success moves the tuples out of a transaction.
    std::vector<uint64_t> leases;
  };

  absl::Status Reserve(Waiter& waiter);
  void CountShared(const Waiter& waiter, int sign);
  Ticket Insert(Waiter waiter);
  void Erase(Ticket ticket);
  void Refuse(Ticket ticket, const absl::Status& status);
  void RefuseAllOf(const std::string& client, const absl::Status& status);
  std::vector<Ticket> TicketsOf(const ReplyStream& caller) const;

  // Serves the waiters from the changes of this turn so far, so that a newcomer overtakes none.
  void CatchUp();
  void RefuseThoseWithEndedLeases();
  void ServeReady();
  void ServeTake(Ticket ticket, Waiter& waiter);
  void Release(const Change& change, int64_t& fields_left);
  void Wake(const Change& change, int64_t& fields_left);

  Space& space_;
  const ServiceLimits limits_;
  SearchBudget& searches_;
  Quota& copies_;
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
  // These three leave out those of clients.
  size_t take_count_ = 0;
  size_t blocked_count_ = 0;
  uint64_t blocked_bytes_ = 0;
  uint64_t observed_count_ = 0;
  uint64_t ended_lease_count_ = 0;
};

}  // namespace encke::tuplespace
