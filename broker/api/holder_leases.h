// The leases that tie pool buffers to their holders. A client that closes its stream or dies loses
// its buffers in seconds. One that fell silent first is probably suspended, and keeps them longer.
#pragma once

#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "base/limits.h"
#include "broker/api/job_call.h"
#include "broker/scheduler/core.h"

namespace encke::broker {

// After its stream has closed, a client has this long to come back on another.
inline constexpr absl::Duration kReconnectGrace = absl::Seconds(5);
// The time of a call's lease, and so how long clients have to reconnect after a broker restarts.
inline constexpr absl::Duration kClientLeaseTime = absl::Seconds(30);

class HolderLeases {
 public:
  HolderLeases(Core& core, absl::Duration silent_client, const Limit& user_holders);

  // Keeps the holder's buffers for as long as the call is open.
  absl::Status Attach(const std::string& holder, const JobCall& call, absl::Time now);
  // Gives a new holder a short lease, which keeps its buffers until its own stream attaches.
  absl::Status EnsureLease(const std::string& user, const std::string& holder, absl::Time now);
  // 0 unless the holder is attached to this call.
  uint64_t LeaseOf(const std::string& holder, const JobCall& call) const;
  // The call has closed.
  void Detach(const JobCall& call, absl::Time now);
  // Renews the leases of open calls. Returns when it must next run.
  absl::Time Turn(absl::Time now);

 private:
  struct Attachment {
    const JobCall* call = nullptr;
    uint64_t lease = 0;
  };

  absl::StatusOr<uint64_t> CreateHolder(const std::string& user, const std::string& holder,
                                        absl::Time now);
  void Write(const std::string& holder, uint64_t lease, bool closed);

  Core& core_;
  const absl::Duration silent_client_;
  const Limit user_holders_;
  // By holder. Ordered, so that a simulation is deterministic.
  absl::btree_map<std::string, Attachment> attached_;
  absl::flat_hash_map<const JobCall*, absl::btree_set<std::string>> by_call_;
  absl::Time next_renewal_ = absl::InfinitePast();
};

}  // namespace encke::broker
