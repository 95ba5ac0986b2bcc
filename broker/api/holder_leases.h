// The leases that tie buffers to the clients that hold them. A client that has closed its stream or
// died loses its buffers in seconds. One that was silent first is probably suspended, and does not.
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
// After a restart, this is how long clients have to come back for their attached jobs.
inline constexpr absl::Duration kClientLeaseTime = absl::Seconds(30);

class HolderLeases {
 public:
  HolderLeases(Core& core, absl::Duration silent_client, const Limit& user_holders);

  // Lets the holder's buffers last as long as the caller.
  absl::Status Attach(const std::string& holder, const JobCall& call, absl::Time now);
  // Sees that they last until the holder's own stream can have come.
  absl::Status EnsureLease(const std::string& user, const std::string& holder, absl::Time now);
  // 0 unless it is attached to this caller.
  uint64_t LeaseOf(const std::string& holder, const JobCall& call) const;
  // The caller's stream has closed.
  void Detach(const JobCall& call, absl::Time now);
  // Renews the leases of open streams. Returns when it next wants to run.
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
  // Ordered, so that a simulation repeats.
  absl::btree_map<std::string, Attachment> attached_;
  absl::flat_hash_map<const JobCall*, absl::btree_set<std::string>> by_call_;
  absl::Time next_renewal_ = absl::InfinitePast();
};

}  // namespace encke::broker
