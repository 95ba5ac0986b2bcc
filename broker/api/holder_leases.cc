#include "broker/api/holder_leases.h"

#include <algorithm>

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// Clients send a message every second. The system closes a dead process's socket at once, and gRPC
// closes that of a suspended one only after far longer than this.
constexpr absl::Duration kSuspendedAfterSilence = absl::Seconds(5);

}  // namespace

HolderLeases::HolderLeases(Core& core, absl::Duration silent_client, const Limit& user_holders)
    : core_(core), silent_client_(silent_client), user_holders_(user_holders) {
  // A restart renews every lease, so this also shortens those of holders that closed before it.
  core_.Replay(schema::kHolder, [this](const tuplespace::Change& change) {
    const v1::Tuple& holder = *change.tuple;
    if (Written(change) && schema::HasField(holder, schema::kClosedField) &&
        !attached_.contains(holder.key())) {
      core_.space().ShortenLease(holder.lease(), After(kReconnectGrace));
    }
  });
}

void HolderLeases::Write(const std::string& holder, uint64_t lease, bool closed) {
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kHolder, holder, v1::JobName());
  tuple.set_lease(lease);
  if (closed) schema::SetField(tuple, schema::kClosedField, 1);
  core_.Commit(std::move(transaction));
}

absl::StatusOr<uint64_t> HolderLeases::CreateHolder(const std::string& user,
                                                    const std::string& holder, absl::Time now) {
  ENCKE_TRY(CheckName("the holder", holder));
  // No principal has such a name, so no caller can renew or revoke these leases.
  const std::string owner = "holders of " + user;
  ENCKE_TRY(user_holders_.Check("your clients that hold buffers would come to",
                                core_.space().LeaseCount(owner) + 1, "close some, or share one"));
  ENCKE_ASSIGN(const uint64_t lease, core_.space().GrantLease(silent_client_, now, owner));
  Write(holder, lease, /*closed=*/false);
  return lease;
}

absl::Status HolderLeases::Attach(const std::string& holder, const JobCall& call, absl::Time now) {
  uint64_t lease = 0;
  if (const tuplespace::TuplePtr known = core_.space().Find(schema::kHolder, holder)) {
    lease = known->lease();
    if (schema::HasField(*known, schema::kClosedField)) Write(holder, lease, /*closed=*/false);
    ENCKE_TRY(core_.space().RenewLease(lease, now));
  } else {
    ENCKE_ASSIGN(lease, CreateHolder(call.identity().user, holder, now));
  }
  Attachment& attachment = attached_[holder];
  if (attachment.call != &call) {
    // The client has reconnected on another stream before its first one closed.
    if (attachment.call != nullptr) by_call_.at(attachment.call).erase(holder);
    by_call_[&call].insert(holder);
  }
  attachment = {&call, lease};
  return absl::OkStatus();
}

absl::Status HolderLeases::EnsureLease(const std::string& user, const std::string& holder,
                                       absl::Time now) {
  if (holder.empty() || core_.space().Find(schema::kHolder, holder)) return absl::OkStatus();
  ENCKE_ASSIGN(const uint64_t lease, CreateHolder(user, holder, now));
  core_.space().ShortenLease(lease, now + kClientLeaseTime);
  return absl::OkStatus();
}

uint64_t HolderLeases::LeaseOf(const std::string& holder, const JobCall& call) const {
  const auto found = attached_.find(holder);
  if (found == attached_.end() || found->second.call != &call) return 0;
  return core_.space().CheckLease(found->second.lease).ok() ? found->second.lease : 0;
}

void HolderLeases::Detach(const JobCall& call, absl::Time now) {
  const auto holders = by_call_.extract(&call);
  if (holders.empty()) return;
  for (const std::string& holder : holders.mapped()) {
    const uint64_t lease = attached_.extract(holder).mapped().lease;
    const bool renewed = core_.space().RenewLease(lease, now).ok();
    if (renewed && now - call.last_heard() < kSuspendedAfterSilence) {
      Write(holder, lease, /*closed=*/true);
    }
  }
}

absl::Time HolderLeases::Turn(absl::Time now) {
  if (now < next_renewal_) return next_renewal_;
  // A lease that has ended is replaced at its client's next message.
  for (const auto& [holder, attachment] : attached_) {
    core_.space().RenewLease(attachment.lease, now).IgnoreError();
  }
  return next_renewal_ = now + std::min(silent_client_, kClientLeaseTime) / 3;
}

}  // namespace encke::broker
