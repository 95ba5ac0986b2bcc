// Stands before every method of a leader: it lets a caller in, and sees it out when its token ends.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/limits.h"
#include "broker/access/audit.h"
#include "broker/access/open_calls.h"
#include "rpc/server.h"
#include "trust/authority.h"
#include "tuplespace/journal.h"

namespace encke::broker {

// Used on the loop's thread.
class CallInterceptor {
 public:
  // `authority` may be null.
  CallInterceptor(Core& core, tuplespace::Journal& journal, AuditLog& audit,
                  const trust::Authority* authority, const Limits& limits);

  // From now on, each of these finds its stream's `identity` set.
  void Wrap(rpc::Methods& methods);
  // First in each turn: handles requests that have waited. Returns when it next wants to run.
  absl::Time ServeQueuedRequests() { return calls_.Turn(); }
  // For a settled core. Returns when it next wants to run.
  absl::Time Turn(absl::Time now);

 private:
  // Sets the identity under which the call acts.
  absl::Status Authorize(const std::string& method, rpc::Stream& stream);
  absl::Status CheckMayActAs(const rpc::Identity& caller, const std::string& user) const;
  void AuditFirstRequest(const std::string& method, const rpc::Identity& admin,
                         const StreamPtr& stream, rpc::Stream::Handlers& handlers);
  void ThrottleWrites(const std::string& client, rpc::Stream::Handlers& handlers);
  void AbortIfTokenEnded(rpc::Stream& stream, absl::Time now);

  Core& core_;
  tuplespace::Journal& journal_;
  AuditLog& audit_;
  const trust::Authority* authority_;
  OpenCalls calls_;
  // What each client has given the disk to write since it last waited for that.
  std::map<std::string, uint64_t> written_bytes_;
  absl::Time next_token_check_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
