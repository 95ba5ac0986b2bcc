#include "broker/api/backup_service.h"

#include <set>

#include "base/clock.h"
#include "base/ids.h"
#include "broker/access/pool_tuple_acl.h"
#include "broker/api/methods.h"
#include "broker/store/tuples.h"
#include "encke/v1/broker.pb.h"
#include "tuplespace/validation.h"

namespace encke::broker {
namespace {

constexpr size_t kMaxBackups = 4;
constexpr uint64_t kBackupPageBytes = 1 * kMiB;
// The longest pause between two pages of a restore. Its buffers are sent before the first page.
constexpr absl::Duration kRestoreTimeout = absl::Minutes(5);

bool HasType(const v1::Tuple& tuple, std::initializer_list<const char*> types) {
  return std::ranges::find(types, tuple.type()) != types.end();
}

// No lease survives a restore. A leased request is backed up all the same, so that its job ends
// like any other whose client has gone.
bool BelongsInBackup(const v1::Tuple& tuple) {
  if (tuple.lease() != 0) return tuple.type() == schema::kRequest;
  return !IsPoolType(tuple.type()) ||
         HasType(tuple, {schema::kKernel, schema::kRequest, schema::kDecision, schema::kResult,
                         schema::kDrain, schema::kBuffer, schema::kRecipe, schema::kModel,
                         schema::kToken, schema::kAudit, schema::kReceipt, schema::kBroker,
                         schema::kRetry, schema::kUsage, schema::kTuningModel});
}

absl::Status CheckRestored(const v1::Tuple& tuple) {
  ENCKE_TRY(tuplespace::CheckTuple(tuple));
  const bool names_kernel =
      !HasType(tuple, {schema::kRequest, schema::kResult, schema::kRecipe, schema::kRetry}) ||
      schema::HasField(tuple, schema::kKernelField);
  const bool forged = IsPoolType(tuple.type()) && !tuple.owner().empty();
  if (BelongsInBackup(tuple) && names_kernel && !forged) return absl::OkStatus();
  return Invalid("no backup has such a `", tuple.type(), "` tuple");
}

// Gives a pool that is being restored the identity in its backup's `broker` tuple.
void AdoptIdentity(Core& core, const v1::Tuple& backed_up) {
  auto description =
      schema::Body<v1::BrokerDescription>(*core.space().Find(schema::kBroker, schema::kLeaderKey));
  auto ids = schema::Body<v1::BrokerDescription>(backed_up).pool_ids();
  // Keep the present ids too, since workers that have already joined know the pool by them.
  for (const std::string& id : description.pool_ids()) {
    if (std::ranges::count(ids, id) == 0) *ids.Add() = id;
  }
  *description.mutable_pool_ids() = std::move(ids);
  PutTuple(core, schema::kBroker, schema::kLeaderKey, description);
}

}  // namespace

void BackupService::AddMethods(rpc::Methods& methods) {
  methods[Method("Backup")] = [this](const StreamPtr& stream) {
    const std::string name = RandomId();
    rpc::Stream::Handlers handlers =
        Receive<v1::BackupRequest>(stream, /*streaming=*/false, [=, this](const auto&) {
          const absl::StatusOr<v1::BackupContents> contents = BeginBackup(name);
          if (!contents.ok()) return stream->Finish(contents.status());
          stream->Send(*contents);
        });
    handlers.on_close = [this, name](const absl::Status&) { EndBackup(name); };
    return handlers;
  };
  methods[Method("ReadBackup")] = Unary<v1::BackupRequest>(
      [this](const StreamPtr& stream, const auto& request) { Reply(*stream, ReadPage(request)); });
  methods[Method("Restore")] =
      Unary<v1::RestoreRequest>([this](const StreamPtr& stream, v1::RestoreRequest request) {
        const absl::Status status = ReceiveRestorePage(std::move(request));
        if (!status.ok()) return stream->Finish(status);
        ReplyWhenDurable<v1::RestoreReply>(parts_.journal, stream, v1::RestoreReply());
      });
}

absl::Time BackupService::Turn(absl::Time now) {
  if (restore_.expiry <= now) restore_ = {};
  return restore_.expiry;
}

absl::StatusOr<v1::BackupContents> BackupService::BeginBackup(const std::string& name) {
  if (backups_.size() >= kMaxBackups) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxBackups, " backups are under way already; let one finish"));
  }
  const BufferCatalog& catalog = parts_.core.Settle(Now()).catalog();
  const auto& tuples = backups_[name] = parts_.core.space().Snapshot(BelongsInBackup);
  v1::BackupContents contents;
  contents.set_backup(name);
  contents.set_tuples(tuples.size());
  std::set<std::string> listed;
  for (const tuplespace::TupleRef& saved : tuples) {
    const tuplespace::TuplePtr tuple = saved.Load();
    parts_.blob_collector.Hold(tuple);
    for (const std::string& buffer : parts_.blob_collector.ReferencedBy(tuple)) {
      const std::optional<BlobStore::Stored> stored = parts_.blobs.Find(buffer);
      if (!stored || !listed.insert(buffer).second) continue;
      v1::Array& array = *contents.add_buffers();
      array.set_buffer(buffer);
      array.set_size_bytes(stored->size_bytes);
      array.set_checksum(stored->checksum);
    }
  }
  for (const auto& [key, buffer] : catalog.buffers()) {
    if (buffer.durable() && buffer.array().has_buffer() &&
        !listed.contains(buffer.array().buffer())) {
      *contents.add_elsewhere() = catalog.Locate(buffer, "");
    }
  }
  return contents;
}

void BackupService::EndBackup(const std::string& name) {
  const auto backup = backups_.extract(name);
  if (backup.empty()) return;
  for (const tuplespace::TupleRef& saved : backup.mapped())
    parts_.blob_collector.Release(saved.Load());
}

absl::StatusOr<v1::Tuples> BackupService::ReadPage(const v1::BackupRequest& request) const {
  const auto backup = backups_.find(request.backup());
  if (backup == backups_.end()) {
    return absl::AbortedError("the broker that began the backup has gone; take it again");
  }
  v1::Tuples page;
  uint64_t bytes = 0;
  for (uint64_t i = request.position(); i < backup->second.size() && bytes < kBackupPageBytes;
       ++i) {
    bytes += (*page.add_tuples() = *backup->second[i].Load()).ByteSizeLong();
  }
  return page;
}

absl::Status BackupService::CheckPoolIsEmpty() const {
  bool used = false;
  parts_.core.space().Replay([&](const tuplespace::Change& change) {
    used |= !IsPoolType(change.tuple->type()) ||
            HasType(*change.tuple, {schema::kRequest, schema::kResult, schema::kBuffer});
  });
  if (!used) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this pool has jobs, buffers or tuples of its own; restore into a broker with a new "
      "--state folder, or in a cluster a new --pool");
}

absl::Status BackupService::ReceiveRestorePage(v1::RestoreRequest request) {
  const tuplespace::Space& space = parts_.core.space();
  ENCKE_TRY(CheckName("the restore", request.restore()));
  ENCKE_TRY(parts_.journal.health());
  // The restore was committed, and the client is retrying because the answer was lost.
  if (space.Find(schema::kRestore, request.restore())) return absl::OkStatus();
  if (request.position() == 0) {
    ENCKE_TRY(CheckPoolIsEmpty());
    restore_ = {request.restore()};
  }
  if (restore_.name != request.restore() || request.position() > restore_.tuples.size()) {
    return absl::AbortedError(
        "the leader changed or another restore began, and nothing was restored; try again");
  }
  restore_.expiry = After(kRestoreTimeout);
  if (request.position() == restore_.tuples.size()) {
    for (v1::Tuple& tuple : *request.mutable_tuples()) {
      restore_.bytes += space.ResidentBytes(restore_.tuples.emplace_back(std::move(tuple)));
    }
  }
  if (restore_.bytes > space.capacity_bytes()) {
    restore_ = {};
    return absl::ResourceExhaustedError(
        absl::StrCat("the backup has more tuples than the ", FormatBytes(space.capacity_bytes()),
                     " that this pool holds; in a cluster, raise etcd's quota and --etcd-quota"));
  }
  return request.commit() ? CommitRestore(std::exchange(restore_, {})) : absl::OkStatus();
}

// This runs within one turn, so the journal stores the whole restore atomically.
absl::Status BackupService::CommitRestore(PendingRestore restore) {
  ENCKE_TRY(CheckPoolIsEmpty());
  for (const v1::Tuple& tuple : restore.tuples) ENCKE_TRY(CheckRestored(tuple));
  tuplespace::Space& space = parts_.core.space();
  ENCKE_ASSIGN(const uint64_t lease, space.GrantLease(tuplespace::kMinTtl, Now()));
  // Audit records have no key, so in the pool that made the backup each would be added again.
  std::set<std::string> audited;
  for (const tuplespace::TuplePtr& record : AllOfType(space, schema::kAudit)) {
    audited.insert(record->body().value());
  }
  for (v1::Tuple& tuple : restore.tuples) {
    if (tuple.type() == schema::kAudit && audited.contains(tuple.body().value())) continue;
    if (tuple.type() == schema::kToken) {
      // A token that this pool has revoked stays revoked.
      const auto present = FindBody<v1::Token>(space, schema::kToken, tuple.key());
      if (present && present->revoked_unix_us() != 0) continue;
    }
    if (tuple.type() == schema::kBroker) {
      AdoptIdentity(parts_.core, tuple);
      continue;
    }
    if (tuple.lease() != 0) tuple.set_lease(lease);
    v1::Transaction transaction;
    // In a cluster, putting the buffer in the store has already written its `mirror` tuple.
    if (tuple.type() == schema::kBuffer && !parts_.blobs.mirrored()) {
      const v1::Array array = schema::Body<v1::Buffer>(tuple).array();
      if (parts_.blobs.Find(array.buffer())) MarkStored(transaction, array);
    }
    v1::Out& out = *transaction.add_operations()->mutable_out();
    out.set_replace(true);
    *out.mutable_tuple() = std::move(tuple);
    parts_.core.Commit(std::move(transaction));
  }
  PutTuple(parts_.core, schema::kRestore, restore.name, v1::RestoreReply());
  return absl::OkStatus();
}

}  // namespace encke::broker
