// The gRPC service encke.v1.TupleSpace.
#pragma once

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "base/units.h"
#include "encke/v1/tuples.pb.h"
#include "rpc/server.h"
#include "tuplespace/journal.h"
#include "tuplespace/space.h"

namespace encke::tuplespace {

struct Requester {
  const rpc::Identity& identity;
  bool in_session = false;
  // Whether this is a watch, or a transaction that may block, so the space may change meanwhile.
  bool waits = false;
};

// Authorizes each remote operation once, on arrival, and may add to it. By then the operation is
// well formed, has its owner, and names no other party's lease. A watch is presented as a rd, and a
// standing take as an `in` with a lease. An `in` always names a type.
using AccessCheck = std::function<absl::Status(v1::Operation&, const Requester&)>;

struct ServiceLimits {
  // These five are for workers and admins together. Clients have limits of their own, so that no
  // number of them can keep a worker out.
  size_t watches = 16384;
  size_t takes = 16384;
  size_t blocked_transactions = 16384;
  uint64_t blocked_bytes = 256 * kMiB;
  // The total size of the replies that wait for a commit.
  uint64_t unsent_reply_bytes = 512 * kMiB;
  // What may queue for one call whose client reads too slowly, before the call is ended.
  uint64_t call_queue_bytes = 256 * kMiB;
  Limits configured;
};

// Used on the loop's thread. At the end of each turn, and until no changes remain, its owner
// expires leases, passes each change to Observe and calls Advance. Then it pumps the journal.
class Service {
 public:
  Service(Space& space, Journal& journal, AccessCheck check_access,
          const ServiceLimits& limits = {});
  ~Service();

  // No server with these methods may run once the service is destroyed.
  void AddMethods(rpc::Methods& methods);

  // Notifies watchers, and notes which waiters may now be served. Changes nothing in the space.
  void Observe(const Change& change);

  // Serves standing takes and blocked transactions, first come first served, and ends the waits
  // that are over. Returns when it next wants to run.
  absl::Time Advance(absl::Time now);

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace encke::tuplespace
