#include "tests/simulation/fake_etcd.h"

#include "base/clock.h"
#include "broker/api/methods.h"

namespace encke::simulation {

FakeEtcd::FakeEtcd(std::function<void(const Entries&)> on_change)
    : on_change_(std::move(on_change)) {
  ExpireLeases();
}

template <typename Request, typename Reply>
rpc::Acceptor FakeEtcd::Answering(absl::StatusOr<Reply> (FakeEtcd::*answer)(const Request&)) {
  return broker::Unary<Request>([this, answer](const auto& stream, const Request& request) {
    if (quorum_) broker::Reply(*stream, (this->*answer)(request));
  });
}

rpc::Methods FakeEtcd::Methods() {
  const auto watch = [this](const std::shared_ptr<rpc::Stream>& stream) -> rpc::Stream::Handlers {
    watches_[++last_watch_] = stream;
    return {.on_close = [this, id = last_watch_](const absl::Status&) { watches_.erase(id); }};
  };
  return {{"etcdserverpb.KV.Txn", Answering(&FakeEtcd::Txn)},
          {"etcdserverpb.KV.Compact", Answering(&FakeEtcd::Compact)},
          {"etcdserverpb.Watch.Watch", watch},
          {"etcdserverpb.Lease.LeaseGrant", Answering(&FakeEtcd::Grant)},
          {"etcdserverpb.Lease.LeaseKeepAlive", Answering(&FakeEtcd::KeepAlive)},
          {"etcdserverpb.Lease.LeaseRevoke", Answering(&FakeEtcd::Revoke)},
          {"etcdserverpb.Maintenance.Status", Answering(&FakeEtcd::Status)},
          {"etcdserverpb.Maintenance.Alarm", Answering(&FakeEtcd::Alarm)},
          {"etcdserverpb.Maintenance.Defragment", Answering(&FakeEtcd::Defragment)}};
}

void FakeEtcd::SetQuorum(bool quorum) {
  if (std::exchange(quorum_, quorum)) return;
  for (auto& [id, lease] : leases_) lease.deadline = After(lease.ttl);
}

bool FakeEtcd::Holds(const api::Comparison& comparison) const {
  const auto entry = entries_.find(comparison.key());
  if (comparison.target() == api::Comparison::VERSION) return entry == entries_.end();
  if (entry == entries_.end()) return false;
  return comparison.has_lease() ? entry->second.lease() == comparison.lease()
                                : entry->second.value() == comparison.value();
}

absl::Status FakeEtcd::CheckRoom() {
  alarm_ |= full_;
  return alarm_ ? absl::ResourceExhaustedError("etcdserver: mvcc: database space exceeded")
                : absl::OkStatus();
}

absl::StatusOr<api::TxnReply> FakeEtcd::Txn(const api::Txn& txn) {
  api::TxnReply reply;
  reply.set_succeeded(std::all_of(txn.when().begin(), txn.when().end(),
                                  [this](const auto& comparison) { return Holds(comparison); }));
  bool writes = false;
  for (const api::Operation& operation : txn.then()) {
    if (const int64_t past = operation.read().revision(); past != 0 && past < compacted_) {
      return absl::OutOfRangeError("etcdserver: mvcc: required revision has been compacted");
    }
    if (operation.has_put()) ENCKE_TRY(CheckRoom());
    if (!operation.has_put() || !reply.succeeded()) continue;
    writes = true;
    const int64_t lease = operation.put().lease();
    if (lease != 0 && !leases_.contains(lease)) return absl::NotFoundError("no such lease");
  }
  for (const api::Operation& operation : reply.succeeded() ? txn.then() : txn.otherwise()) {
    api::TxnReply::Result& result = *reply.add_results();
    if (operation.has_put()) {
      api::KeyValue& entry = entries_[operation.put().key()];
      entry.set_key(operation.put().key());
      entry.set_value(operation.put().value());
      entry.set_lease(operation.put().lease());
      continue;
    }
    const api::KeyRange& range = operation.has_read() ? operation.read() : operation.erase();
    auto entry = entries_.lower_bound(range.key());
    const bool open_ended = range.end() == std::string(1, '\0');
    const auto end = open_ended ? entries_.end() : entries_.lower_bound(range.end());
    if (operation.has_erase()) entry = entries_.erase(entry, end);
    for (; entry != end; ++entry) *result.mutable_read()->add_entries() = entry->second;
  }
  if (writes) Changed();
  reply.mutable_header()->set_revision(revision_);
  // Sometimes a write takes effect, but its caller gets an error.
  if (writes && world().OneIn(200)) return absl::UnavailableError("etcdserver: leader changed");
  return reply;
}

void FakeEtcd::Changed() {
  ++revision_;
  on_change_(entries_);
  for (const auto& [id, stream] : watches_) stream->Send(api::WatchReply());
}

absl::StatusOr<api::LeaseReply> FakeEtcd::Grant(const api::Grant& grant) {
  ENCKE_TRY(CheckRoom());
  leases_[++last_lease_].ttl = absl::Seconds(grant.ttl_seconds());
  api::LeaseName name;
  name.set_id(last_lease_);
  return KeepAlive(name);
}

absl::StatusOr<api::LeaseReply> FakeEtcd::KeepAlive(const api::LeaseName& name) {
  api::LeaseReply reply;
  reply.set_id(name.id());
  if (const auto lease = leases_.find(name.id()); lease != leases_.end()) {
    lease->second.deadline = After(lease->second.ttl);
    reply.set_ttl_seconds(absl::ToInt64Seconds(lease->second.ttl));
  }
  return reply;
}

absl::StatusOr<api::Nothing> FakeEtcd::Revoke(const api::LeaseName& name) {
  if (leases_.erase(name.id()) == 0) return absl::NotFoundError("no such lease");
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.lease() == name.id(); });
  Changed();
  return api::Nothing();
}

void FakeEtcd::ExpireLeases() {
  for (const auto& [id, lease] : std::map(leases_)) {
    api::LeaseName name;
    name.set_id(id);
    if (quorum_ && lease.deadline <= Now()) Revoke(name).IgnoreError();
  }
  world().Schedule(absl::Milliseconds(500), [this] { ExpireLeases(); });
}

absl::StatusOr<api::MemberStatus> FakeEtcd::Status(const api::Nothing& /*nothing*/) {
  api::MemberStatus status;
  status.mutable_header()->set_revision(revision_);
  status.set_size_bytes(INT32_MAX);
  if (alarm_) status.add_errors("alarm:NOSPACE");
  return status;
}

absl::StatusOr<api::Alarms> FakeEtcd::Alarm(const api::AlarmRequest& request) {
  api::Alarms alarms;
  if (request.action() == api::AlarmRequest::DEACTIVATE) alarm_ = false;
  if (alarm_) alarms.add_alarms()->set_kind(api::NOSPACE);
  return alarms;
}

// Now and then a compaction cancels a watch, as if the watch had fallen behind.
absl::StatusOr<api::Nothing> FakeEtcd::Compact(const api::Compaction& compaction) {
  compacted_ = std::max(compacted_, compaction.revision());
  api::WatchReply compacted;
  compacted.set_canceled(true);
  if (!watches_.empty() && world().OneIn(4))
    watches_.extract(watches_.begin()).mapped()->Send(compacted);
  return api::Nothing();
}

absl::StatusOr<api::Nothing> FakeEtcd::Defragment(const api::Nothing& nothing) { return nothing; }

}  // namespace encke::simulation
