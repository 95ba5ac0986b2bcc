// Stands before every method of a leader: it lets a caller in, and sees it out when its token ends.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/limits.h"
#include "broker/access/audit.h"
#include "rpc/server.h"
#include "trust/authority.h"

namespace encke::broker {

// Used on the loop's thread.
class Gate {
 public:
  // `authority` may be null.
  Gate(Core& core, Audit& audit, const trust::Authority* authority, const Limits& limits);

  // From now on, each of these finds its stream's `identity` set.
  void Cover(rpc::Methods& methods);
  // For a settled core. Returns when it next wants to run.
  absl::Time Turn(absl::Time now);

 private:
  using StreamPtr = std::shared_ptr<rpc::Stream>;
  // By the order of their arrival.
  using Calls = std::map<uint64_t, StreamPtr>;

  // Sets the identity under which the call acts, and gives that of its caller.
  absl::StatusOr<rpc::Identity> Admit(const std::string& method, rpc::Stream& stream,
                                      absl::Time now);
  absl::Status CheckMayActAs(const rpc::Identity& caller, const std::string& user) const;
  void RecordActions(const std::string& method, const rpc::Identity& admin, const StreamPtr& stream,
                     rpc::Stream::Handlers& handlers);
  void Track(const StreamPtr& stream, rpc::Stream::Handlers& handlers);
  void CheckToken(rpc::Stream& stream, absl::Time now);
  void DropSlowest(const Calls& calls) const;

  Core& core_;
  Audit& audit_;
  const trust::Authority* authority_;
  const Limits& limits_;
  // Those with a token or a limit, by party. None is empty.
  std::map<std::string, Calls> calls_;
  uint64_t last_call_ = 0;
  absl::Time next_token_check_ = absl::InfiniteFuture();
  absl::Time next_backlog_check_ = absl::InfinitePast();
};

}  // namespace encke::broker
