#include "broker/access/tuple_acl.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "broker/access/authentication.h"
#include "broker/access/pool_tuple_acl.h"
#include "broker/store/tuples.h"
#include "encke/v1/model.pb.h"
#include "proto/assignment.h"
#include "tuplespace/validation.h"

namespace encke::broker {
namespace {

// The service already confines a client to its own tuples. This check explains why the client finds
// none of the pool's, and stops it from writing tuples that look like the pool's.
absl::Status CheckClientsOperation(const v1::Operation& operation, bool in_session) {
  // A worker's first operation is to read the `broker` tuple.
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

// The text that the template requires in a field. Empty if there is none.
std::string RequiredText(const v1::Template& pattern, const char* field) {
  const auto found = std::ranges::find(pattern.conditions(), field, &v1::Condition::field);
  return found == pattern.conditions().end() ? "" : found->equals().text();
}

absl::Status AllowIf(bool allowed, const char* what, const std::string& type) {
  if (allowed) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("this worker may not ", what, " that `", Printable(type), "` tuple"));
}

// Whether the assignment tells its worker where to find the bytes with this name.
bool Reads(const schema::Assignment& assignment, const std::string& buffer) {
  const auto is_buffer = [&](const v1::BufferLocations& at) {
    return at.array().buffer() == buffer;
  };
  if (const auto* job = std::get_if<v1::JobAssignment>(&assignment)) {
    return std::ranges::any_of(job->inputs(), is_buffer);
  }
  const auto* move = std::get_if<v1::MoveAssignment>(&assignment);
  return move != nullptr && move->has_source() && is_buffer(move->source());
}

// A worker is whoever holds the lease of its `worker` tuple.
class WorkerRules {
 public:
  WorkerRules(const tuplespace::Space& space, const rpc::Identity& who)
      : space_(space), who_(who), principal_(who.principal()) {}

  // The operation must have passed CheckPoolTupleAccess. A `worker` tuple gets the token's id.
  absl::Status Check(v1::Operation& operation, bool waits) const {
    if (waits) return absl::PermissionDeniedError("a worker may neither watch nor wait");
    if (operation.has_rd()) return CheckRead(operation.rd().template_());
    if (operation.has_in()) return CheckTake(operation.in());
    if (operation.has_out()) return CheckWrite(*operation.mutable_out()->mutable_tuple());
    // What is left is a settle, and the service has checked that its lease is the caller's.
    return absl::OkStatus();
  }

 private:
  absl::Status CheckRead(const v1::Template& pattern) const {
    const std::string& type = pattern.type();
    const std::string& key = pattern.key();
    if (type == schema::kWorker && !key.empty()) return CheckMayUseName(key);
    if (type == schema::kAssignment && !key.empty()) {
      return AllowIf(!space_.Find(type, key) || IsAssigned(key), "read", type);
    }
    if (type == schema::kEvacuation) return AllowIf(IsWorker(key), "read", type);
    // These keys cannot be guessed: a worker learns them only from its assignments.
    const bool by_key = type == schema::kKernel || type == schema::kMirror;
    return AllowIf(type == schema::kBroker || (by_key && !key.empty()), "read", type);
  }

  absl::Status CheckTake(const v1::Match& match) const {
    const std::string& type = match.template_().type();
    const std::string& key = match.template_().key();
    bool allowed = false;
    if (type == schema::kAssignment)
      allowed = IsWorker(RequiredText(match.template_(), "worker"), match.lease());
    if (type == schema::kDevice) allowed = HasDevice(key);
    if (type == schema::kInputWait) allowed = IsAssigned(key);
    if (const size_t at = key.find('@'); type == schema::kCopy && at != std::string::npos) {
      // A worker may also remove another's copy, which it was told to fetch and did not find.
      allowed = IsWorker(key.substr(at + 1)) || HasAssignmentReading(key.substr(0, at));
    }
    return AllowIf(allowed, "take", type);
  }

  absl::Status CheckWrite(v1::Tuple& tuple) const {
    const std::string& type = tuple.type();
    const std::string& key = tuple.key();
    if (type == schema::kWorker) {
      ENCKE_TRY(CheckName("a worker's name", key));
      tuple.clear_fields();
      schema::SetField(tuple, schema::kTokenField, who_.token);
      ENCKE_TRY(CheckMayUseName(key));
      return AllowIf(!IsWorker(key) || IsWorker(key, tuple.lease()), "change the lease of", type);
    }
    bool allowed = false;
    if (type == schema::kReport || type == schema::kInputWait || type == schema::kContextUsage) {
      allowed = IsAssigned(key);
    }
    if (type == schema::kTransfer) {
      allowed = IsAssigned(key) || IsAssigned(schema::SpeculativeKey(key)) ||
                IsAssigned(schema::PrefetchKey(key));
    }
    if (type == schema::kDevice) allowed = HasDevice(key, tuple.lease());
    if (type == schema::kModel) allowed = HasDevice(schema::Body<v1::Model>(tuple).device());
    if (type == schema::kCopy)
      allowed = IsWorker(schema::Body<v1::Copy>(tuple).worker(), tuple.lease());
    if (type == schema::kLink) {
      const auto link = schema::Body<v1::Link>(tuple);
      allowed = IsWorker(link.to()) && key == schema::LinkKey(link.from(), link.to());
    }
    return AllowIf(allowed, "write", type);
  }

  // Whether the caller is this worker. If `lease` is given, it must be the worker's own, so that a
  // tuple written under it cannot outlive the worker and pass to a later one of the same name.
  bool IsWorker(const std::string& worker, uint64_t lease = 0) const {
    const tuplespace::TuplePtr tuple = space_.Find(schema::kWorker, worker);
    return tuple && space_.OwnsLease(principal_, tuple->lease()) &&
           (lease == 0 || lease == tuple->lease());
  }

  bool HasDevice(const std::string& id, uint64_t lease = 0) const {
    return IsWorker(id.substr(0, id.find('/')), lease);
  }

  bool IsAssigned(const std::string& key) const {
    const tuplespace::TuplePtr assignment = space_.Find(schema::kAssignment, key);
    return assignment && IsWorker(schema::TextField(*assignment, "worker"));
  }

  bool HasAssignmentReading(const std::string& buffer) const {
    for (const tuplespace::TuplePtr& worker : AllOfType(space_, schema::kWorker)) {
      if (!space_.OwnsLease(principal_, worker->lease())) continue;
      for (const tuplespace::TuplePtr& held : space_.HeldBy(worker->lease())) {
        if (Reads(schema::AssignmentIn(*held), buffer)) return true;
      }
    }
    return false;
  }

  absl::Status CheckMayUseName(const std::string& name) const {
    if (!who_.user.empty() && name != who_.user) {
      return absl::PermissionDeniedError(
          absl::StrCat("this token is for the worker ", who_.user, "; give --name ", who_.user));
    }
    if (IsWorker(name)) return absl::OkStatus();
    if (space_.Find(schema::kWorker, name)) {
      return absl::AlreadyExistsError("another worker is named " + Printable(name));
    }
    if (!who_.user.empty()) return absl::OkStatus();
    for (const auto& token : space_.Read(schema::Where(schema::kToken, "worker", name), SIZE_MAX)) {
      if (Now() >= ValidUntil(schema::Body<v1::Token>(*token))) continue;
      return absl::PermissionDeniedError(absl::StrCat(
          "the name ", Printable(name), " is kept for another token; choose another --name"));
    }
    return absl::OkStatus();
  }

  const tuplespace::Space& space_;
  const rpc::Identity& who_;
  const std::string principal_;
};

}  // namespace

tuplespace::AccessCheck TupleAcl(const tuplespace::Space& space, UserQuotas& quotas,
                                 const Limits& limits) {
  return [&](v1::Operation& operation, const tuplespace::Requester& requester) {
    const rpc::Identity& who = requester.identity;
    ENCKE_TRY(who.is_client() ? CheckClientsOperation(operation, requester.in_session)
                              : CheckPoolTupleAccess(operation, requester.in_session));
    if (who.role == v1::Token::WORKER) {
      return WorkerRules(space, who).Check(operation, requester.waits);
    }
    const v1::Tuple& tuple = operation.out().tuple();
    if (!operation.has_out() || IsPoolType(tuple.type())) return absl::OkStatus();
    ENCKE_TRY(limits.tuple_bytes.Check("the tuple has", tuple.ByteSizeLong(),
                                       "keep bulk data in a buffer"));
    return quotas.CheckQuota(who, {.space_bytes = tuplespace::Footprint(tuple)});
  };
}

}  // namespace encke::broker
