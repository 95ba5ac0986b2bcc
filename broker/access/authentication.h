// From what a caller shows to who it is, and which methods that may call.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/identity.h"
#include "trust/authority.h"
#include "tuplespace/space.h"

namespace encke::broker {

// When a token stops being good. InfinitePast if it has been revoked.
absl::Time ValidUntil(const v1::Token& token);
// UNAUTHENTICATED, with the cause, if it has.
absl::Status CheckTokenValid(const v1::Token& token, absl::Time now);
absl::Status TokenRequired();

// It ignores whom the caller would act as. Without an authority, everyone is an admin.
absl::StatusOr<rpc::Identity> Authenticate(const tuplespace::Space& space,
                                           const trust::Authority* authority,
                                           const rpc::Origin& origin, absl::Time now);

// PERMISSION_DENIED unless that role may call the method, whose name is a full one.
absl::Status CheckRole(const rpc::Identity& identity, const std::string& method);

// The identity under which a broker that may be behind the leader counts a call. Callers whom
// it does not know count as one client, and the leader decides about them.
rpc::Identity PresumedIdentity(const tuplespace::Space& space, const trust::Authority* authority,
                               const rpc::Origin& origin);

}  // namespace encke::broker
