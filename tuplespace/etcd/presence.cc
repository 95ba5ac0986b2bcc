#include "tuplespace/etcd/presence.h"

#include "base/clock.h"
#include "base/status.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kRenewEvery = absl::Milliseconds(500);
constexpr absl::Duration kRenewalPatience = absl::Milliseconds(2200);
// A loop that has hung for this many renewals must not keep the lead.
constexpr int kMaxUnheard = 60;

api::LeaseName NameOf(int64_t lease) {
  api::LeaseName name;
  name.set_id(lease);
  return name;
}

absl::Status EndLease(Client& client, int64_t lease, absl::Duration patience) {
  api::Nothing reply;
  const absl::Status status = client.Call("Lease.LeaseRevoke", NameOf(lease), reply, patience);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace

Presence::Presence(rpc::Loop& loop, const Options& options, std::string name,
                   std::string description, std::function<void()> on_change)
    : layout_(options.pool),
      name_(std::move(name)),
      client_(options.members),
      description_(std::move(description)),
      background_(loop) {
  background_.Run([this, on_change = std::move(on_change)] {
    for (absl::Time next = Now(); background_.Rest(next - Now());) {
      next = After(kRenewEvery);
      if (unheard_ >= kMaxUnheard) continue;
      const absl::Status status = Renew();
      ++unheard_;
      {
        const std::lock_guard lock(mutex_);
        standing_.failure = status;
      }
      background_.Post([this, on_change] {
        --unheard_;
        on_change();
      });
    }
    return nullptr;
  });
}

Presence::Standing Presence::standing() const {
  const std::lock_guard lock(mutex_);
  return standing_;
}

absl::Time Presence::SureUntil(int64_t lease) const {
  const std::lock_guard lock(mutex_);
  return lease != 0 && lease == standing_.lease ? sure_until_ : absl::InfinitePast();
}

void Presence::Describe(std::string description) {
  const std::lock_guard lock(mutex_);
  description_ = std::move(description);
}

void Presence::Resign(int64_t lease) {
  const std::lock_guard lock(mutex_);
  if (lease != 0 && lease == standing_.lease) resigned_ = std::exchange(standing_.lease, 0);
}

absl::Status Presence::Revoke() {
  std::unique_lock lock(mutex_);
  const int64_t lease = std::exchange(resigned_, 0);
  lock.unlock();
  // If this fails, the lease still ends in time, since nobody renews it.
  return lease == 0 ? absl::OkStatus() : EndLease(client_, lease, kRenewalPatience);
}

absl::Status Presence::Renew() {
  ENCKE_TRY(Revoke());
  std::unique_lock lock(mutex_);
  const int64_t old = standing_.lease;
  const std::string description = description_;
  lock.unlock();
  absl::Time asked = Now();
  api::LeaseReply lease;
  if (old != 0)
    ENCKE_TRY(client_.Call("Lease.LeaseKeepAlive", NameOf(old), lease, kRenewalPatience));

  api::Txn txn;
  const bool is_new = lease.ttl_seconds() <= 0;
  if (is_new) {
    Resign(old);
    api::Grant grant;
    grant.set_ttl_seconds(absl::ToInt64Seconds(kLeaseTime));
    asked = Now();
    ENCKE_TRY(client_.Call("Lease.LeaseGrant", grant, lease, kRenewalPatience));
  }
  if (is_new || description != described_) {
    api::Put& put = *txn.add_then()->mutable_put();
    put.set_key(layout_.member(name_));
    put.set_value(description);
    put.set_lease(lease.id());
  }
  // A member that has lost its quorum may still renew a lease, but it cannot answer this.
  *txn.add_then()->mutable_read() = layout_.state();
  absl::StatusOr<api::TxnReply> answer = client_.Transact(txn, kRenewalPatience);
  if (!is_new && absl::IsResourceExhausted(answer.status())) {
    // A full etcd must not cost the lease. The description can wait.
    txn.mutable_then()->DeleteSubrange(0, txn.then_size() - 1);
    answer = client_.Transact(txn, kRenewalPatience);
  } else if (answer.ok()) {
    described_ = description;
  }
  ENCKE_ASSIGN(const api::TxnReply reply, std::move(answer));

  lock.lock();
  standing_.roster = layout_.RosterIn(reply.results().rbegin()->read());
  if (is_new) standing_.lease = lease.id();
  if (standing_.roster.members.contains(name_)) {
    sure_until_ = asked + absl::Seconds(lease.ttl_seconds());
  } else if (standing_.lease != 0) {
    resigned_ = std::exchange(standing_.lease, 0);
  }
  return absl::OkStatus();
}

void RevokeLease(const Options& options, int64_t lease) {
  Client client(options.members);
  EndLease(client, lease, absl::Seconds(1)).IgnoreError();
}

}  // namespace encke::etcd
