#include "broker/access/authentication.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/status.h"
#include "proto/schema.h"
#include "trust/crypto.h"

namespace encke::broker {
namespace {

constexpr absl::string_view kSession = "encke.v1.TupleSpace.Session";

// A worker may call only Session. Unlisted methods, and so any new one, are for admins only.
constexpr std::array<absl::string_view, 31> kClientMethods = {"encke.v1.Broker.Prepare",
                                                              "encke.v1.Broker.Submit",
                                                              "encke.v1.Broker.Run",
                                                              "encke.v1.Broker.DryRun",
                                                              "encke.v1.Broker.PrepareTrial",
                                                              "encke.v1.Broker.ListTuningModels",
                                                              "encke.v1.Broker.GetJob",
                                                              "encke.v1.Broker.Wait",
                                                              "encke.v1.Broker.Cancel",
                                                              "encke.v1.Broker.Explain",
                                                              "encke.v1.Broker.ListJobs",
                                                              "encke.v1.Broker.ListDevices",
                                                              "encke.v1.Broker.Overview",
                                                              "encke.v1.Broker.Describe",
                                                              "encke.v1.Broker.MoveBuffer",
                                                              "encke.v1.Broker.ListBuffers",
                                                              "encke.v1.Broker.DropBuffers",
                                                              "encke.v1.Broker.Cluster",
                                                              "encke.v1.Broker.MarkFetched",
                                                              "encke.v1.Broker.Forget",
                                                              "encke.v1.Broker.Reserve",
                                                              "encke.v1.Broker.CloseContext",
                                                              "encke.v1.Broker.ListContexts",
                                                              "encke.v1.Broker.RecordJobs",
                                                              "encke.v1.Broker.ListBatches",
                                                              "encke.v1.Broker.ChangeBatch",
                                                              "encke.v1.Broker.Usage",
                                                              "encke.v1.TupleSpace.Transact",
                                                              "encke.v1.TupleSpace.Watch",
                                                              "encke.v1.TupleSpace.Lease",
                                                              kSession};

absl::Status UnknownToken() {
  return absl::UnauthenticatedError("the pool has no such token; ask its admin for a new one");
}

}  // namespace

absl::Time ValidUntil(const v1::Token& token) {
  if (token.revoked_unix_us() != 0) return absl::InfinitePast();
  return token.expires_unix_us() == 0 ? absl::InfiniteFuture()
                                      : absl::FromUnixMicros(token.expires_unix_us());
}

absl::Status CheckTokenValid(const v1::Token& token, absl::Time now) {
  if (now < ValidUntil(token)) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat(
      "token ", token.id(), token.revoked_unix_us() != 0 ? " was revoked" : " has expired",
      "; ask the pool's admin for a new one"));
}

absl::Status TokenRequired() {
  return absl::UnauthenticatedError("this pool needs a token; give --token, or set ENCKE_TOKEN");
}

absl::StatusOr<rpc::Identity> Authenticate(const tuplespace::Space& space,
                                           const trust::Authority* authority,
                                           const rpc::Origin& origin, absl::Time now) {
  if (authority == nullptr) return rpc::Identity();
  if (origin.claim.token.empty()) {
    if (origin.is_owner()) return rpc::Identity();
    return TokenRequired();
  }
  const absl::StatusOr<trust::Credential> presented = trust::Credential::Parse(origin.claim.token);
  if (!presented.ok()) return absl::UnauthenticatedError(presented.status().message());
  if (const trust::Credential& local = authority->local_credential(); presented->id == local.id) {
    if (trust::SameSecret(presented->secret, local.secret)) return rpc::Identity();
    return UnknownToken();
  }
  const tuplespace::TuplePtr stored = space.Find(schema::kToken, presented->id);
  // The first admin is known even before a leader has stored its token.
  const v1::Token token = stored ? schema::Body<v1::Token>(*stored) : authority->first_admin();
  if (token.id() != presented->id ||
      !trust::SameSecret(trust::Sha256(presented->secret), token.secret_hash())) {
    return UnknownToken();
  }
  ENCKE_TRY(CheckTokenValid(token, now));
  return rpc::Identity{token.role(), token.name(), token.id()};
}

rpc::Identity PresumedIdentity(const tuplespace::Space& space, const trust::Authority* authority,
                               const rpc::Origin& origin) {
  // No user can have such a name.
  return Authenticate(space, authority, origin, Now())
      .value_or(rpc::Identity{.role = v1::Token::CLIENT, .user = "(unknown)"});
}

absl::Status CheckRole(const rpc::Identity& identity, const std::string& method) {
  const bool for_clients = std::ranges::find(kClientMethods, method) != kClientMethods.end();
  if (identity.is_admin() || method == kSession || (identity.is_client() && for_clients)) {
    return absl::OkStatus();
  }
  if (!identity.is_client()) {
    return absl::PermissionDeniedError("this is a worker's token, good only for `encke worker`");
  }
  return absl::PermissionDeniedError(
      absl::StrCat("only an admin may do that, and ", identity.user, " is a client"));
}

}  // namespace encke::broker
