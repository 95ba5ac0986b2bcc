#include "broker/access/tuple_acl.h"

#include "base/status.h"
#include "broker/access/pool_tuple_acl.h"
#include "broker/access/worker_acl.h"
#include "proto/schema.h"
#include "tuplespace/validation.h"

namespace encke::broker {
namespace {

// The service keeps a client to its own tuples. This says why it finds none of the pool's, and
// keeps its own from passing for them.
absl::Status CheckClientsOperation(const v1::Operation& operation, bool in_session) {
  // A worker begins so.
  if (in_session && operation.rd().template_().type() == schema::kBroker) {
    return absl::PermissionDeniedError(
        "this is a client's token; a worker needs one of --role worker");
  }
  for (const std::string* type :
       {&operation.out().tuple().type(), &operation.rd().template_().type(),
        &operation.in().template_().type()}) {
    if (!IsPoolType(*type)) continue;
    return absl::PermissionDeniedError(
        absl::StrCat("`", *type, "` tuples belong to the pool, and a client has only its own; ",
                     "`encke jobs`, `devices` and `buffer list` show what it may see"));
  }
  return absl::OkStatus();
}

}  // namespace

tuplespace::AccessCheck TupleAcl(const tuplespace::Space& space, UserQuotas& quotas,
                                 const Limits& limits) {
  return [&](v1::Operation& operation, const tuplespace::Requester& requester) {
    const rpc::Identity& who = requester.identity;
    ENCKE_TRY(who.is_client() ? CheckClientsOperation(operation, requester.in_session)
                              : CheckPoolTupleAccess(operation, requester.in_session));
    if (who.role == v1::Token::WORKER) return CheckWorkersOperation(space, requester, operation);
    const v1::Tuple& tuple = operation.out().tuple();
    if (!operation.has_out() || IsPoolType(tuple.type())) return absl::OkStatus();
    ENCKE_TRY(limits.tuple_bytes.Check("the tuple has", tuple.ByteSizeLong(),
                                       "keep bulk data in a buffer"));
    return quotas.CheckQuota(who, {.space_bytes = tuplespace::Footprint(tuple)});
  };
}

}  // namespace encke::broker
