// Authenticates a caller by its token, and says which methods each role may call. These functions
// keep no state: CallInterceptor applies them to a leader's calls, and followers use them too.
#pragma once

#include <string>

#include "rpc/identity.h"
#include "trust/authority.h"
#include "tuplespace/space.h"

namespace encke::broker {

// InfinitePast if the token has been revoked.
absl::Time ValidUntil(const v1::Token& token);
// UNAUTHENTICATED, with the cause, if the token has expired or been revoked.
absl::Status CheckTokenValid(const v1::Token& token, absl::Time now);
absl::Status TokenRequired();

// Ignores the user that the caller asks to act as. Without an authority, everyone is an admin.
absl::StatusOr<rpc::Identity> Authenticate(const tuplespace::Space& space,
                                           const trust::Authority* authority,
                                           const rpc::Origin& origin, absl::Time now);

// PERMISSION_DENIED unless the identity's role may call `method`, which is a full name.
absl::Status CheckRole(const rpc::Identity& identity, const std::string& method);

// The identity to which a broker charges a call when its replica may lack the newest tokens. All
// unknown callers count as one client, and the leader decides whether to accept them.
rpc::Identity PresumedIdentity(const tuplespace::Space& space, const trust::Authority* authority,
                               const rpc::Origin& origin);

}  // namespace encke::broker
