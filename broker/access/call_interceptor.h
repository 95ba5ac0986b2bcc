// Intercepts every call to a leader. It authenticates the caller (see authentication.h), checks its
// role, applies its limits, audits admins, and aborts the call if the token expires or is revoked.
#pragma once

#include <map>
#include <string>

#include "broker/access/audit.h"
#include "broker/access/open_calls.h"
#include "trust/authority.h"
#include "tuplespace/journal.h"

namespace encke::broker {

class CallInterceptor {
 public:
  // `authority` may be null.
  CallInterceptor(Core& core, tuplespace::Journal& journal, AuditLog& audit,
                  const trust::Authority* authority, const Limits& limits);

  // Puts the interceptor in front of each method, which then finds its stream's `identity` set.
  void Wrap(rpc::Methods& methods);
  // Call this first in each turn. Returns when it must next run.
  absl::Time ServeQueuedRequests() { return calls_.Turn(); }
  // Aborts the calls whose tokens have ended. The core must be settled.
  absl::Time Turn(absl::Time now);

 private:
  // Sets the identity under which the call acts, and checks that it may call the method.
  absl::Status Authorize(const std::string& method, rpc::Stream& stream);
  absl::Status CheckMayActAs(const rpc::Identity& caller, const std::string& user) const;
  void AuditFirstRequest(const std::string& method, const rpc::Identity& admin,
                         const StreamPtr& stream, rpc::Stream::Handlers& handlers);
  // Backpressure: a client that has written a lot is suspended until its writes are durable.
  void ThrottleWrites(const std::string& client, rpc::Stream::Handlers& handlers);
  void AbortIfTokenEnded(rpc::Stream& stream, absl::Time now);

  Core& core_;
  tuplespace::Journal& journal_;
  AuditLog& audit_;
  const trust::Authority* authority_;
  OpenCalls calls_;
  // The bytes that each client has written since it was last suspended.
  std::map<std::string, uint64_t> written_bytes_;
  absl::Time next_token_check_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
