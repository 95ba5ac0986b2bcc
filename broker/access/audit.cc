#include "broker/access/audit.h"

#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/changes.h"
#include "encke/v1/broker.pb.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxAuditRecords = 100'000;
constexpr size_t kMaxActionBytes = 300;

template <typename Message>
Message Parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) message.Clear();
  return message;
}

// Empty for requests that only read, or that concern only the admin's own data. TokenService
// records the creation and revocation of tokens itself, since only it knows their ids.
std::string ActionOnPool(const std::string& method, const std::string& request) {
  if (method == "Drain") {
    const auto drain = Parsed<v1::DrainRequest>(request);
    return (drain.resume() ? "resume " : "drain ") + drain.name();
  }
  if (method == "ImportModels") return "import models";
  if (method == "CheckRails") return "check the rails";
  if (method == "Backup") return "take a backup";
  if (method == "Restore" && Parsed<v1::RestoreRequest>(request).commit())
    return "restore a backup";
  if (method != "Lease") return "";
  const auto lease = Parsed<v1::LeaseRequest>(request);
  return lease.revoke() ? absl::StrCat("revoke lease ", lease.lease()) : "";
}

// When an admin acts as another user, reads are recorded too.
std::string ActionAsUser(const std::string& method, const std::string& request) {
  if (method == "Describe") return "";
  if (method == "GetJob" || method == "Wait" || method == "Cancel" || method == "Explain") {
    return absl::StrCat(method, " ", Parsed<v1::JobName>(request).id());
  }
  if (method == "MoveBuffer") return "MoveBuffer " + Parsed<v1::Move>(request).buffer();
  if (method == "ChangeBatch") {
    const auto change = Parsed<v1::ChangeBatchRequest>(request);
    return absl::StrCat(v1::ChangeBatchRequest::Action_Name(change.action()), " batch ",
                        change.name());
  }
  if (method == "DropBuffers") {
    return "DropBuffers " + absl::StrJoin(Parsed<v1::BufferNames>(request).ids(), " ");
  }
  if (method != "Run") return method;
  const auto batch = Parsed<v1::RunRequests>(request);
  if (batch.requests().empty() || batch.requests(0).has_holder()) return method;
  const v1::RunRequest& first = batch.requests(0);
  return first.has_wait() ? "Wait " + first.wait().id() : "Submit " + first.submit().id();
}

}  // namespace

AuditLog::AuditLog(Core& core) : core_(core) {
  core_.Replay(schema::kAudit, [this](const tuplespace::Change& change) {
    if (Written(change)) ++count_;
    if (Left(change)) --count_;
  });
}

void AuditLog::Record(const rpc::Identity& admin, const rpc::Origin& origin,
                      const std::string& action) {
  v1::AuditRecord record;
  record.set_unix_us(absl::ToUnixMicros(Now()));
  record.set_user(admin.user);
  record.set_token(admin.token);
  record.set_address(origin.is_owner() ? "unix" : ValidUtf8(origin.address));
  record.set_action(ValidUtf8(action.substr(0, kMaxActionBytes)));
  v1::Transaction transaction;
  // An empty key removes the oldest record.
  if (count_ >= kMaxAuditRecords) schema::AddRemove(transaction, schema::kAudit, "");
  schema::AddOut(transaction, schema::kAudit, "", record);
  core_.Commit(std::move(transaction));
}

void AuditLog::RecordRequest(const rpc::Identity& admin, const rpc::Origin& origin,
                             const std::string& method, const std::string& request) {
  const std::string name = method.substr(method.rfind('.') + 1);
  const std::string& user = origin.claim.as_user;
  std::string action = ActionOnPool(name, request);
  if (name == "Session" && !admin.token.empty()) action = "open a session, as a worker would";
  if (action.empty() && !user.empty()) action = ActionAsUser(name, request);
  if (action.empty()) return;
  Record(admin, origin, user.empty() ? action : absl::StrCat("as ", user, ": ", action));
}

}  // namespace encke::broker
