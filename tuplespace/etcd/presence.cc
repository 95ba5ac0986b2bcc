#include "tuplespace/etcd/presence.h"

#include "base/clock.h"
#include "base/status.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kRefreshEvery = absl::Milliseconds(500);
constexpr absl::Duration kRefreshTimeout = absl::Milliseconds(2200);
// If the loop has hung for this many refreshes, the lease is given up so that another may lead.
constexpr int kMaxUnhandledRefreshes = 60;

absl::Status EndLease(Client& client, int64_t lease, absl::Duration timeout) {
  api::LeaseName name;
  name.set_id(lease);
  api::Nothing reply;
  const absl::Status status = client.Call("Lease.LeaseRevoke", name, reply, timeout);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace

Presence::Presence(rpc::Loop& loop, const Options& options, std::string name,
                   std::string description, std::function<void()> on_change)
    : layout_(options.pool),
      name_(std::move(name)),
      client_(options.members),
      description_(std::move(description)),
      renewer_(loop, options),
      background_(loop) {
  background_.Run([this, on_change = std::move(on_change)] {
    for (absl::Time next = Now(); background_.Sleep(next - Now());) {
      next = After(kRefreshEvery);
      if (unhandled_refreshes_ >= kMaxUnhandledRefreshes) {
        Resign(state().lease);
        continue;
      }
      const absl::Status status = Refresh();
      ++unhandled_refreshes_;
      {
        const std::lock_guard lock(mutex_);
        state_.failure = status;
      }
      background_.Post([this, on_change] {
        --unhandled_refreshes_;
        on_change();
      });
    }
    return nullptr;
  });
}

Presence::State Presence::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

absl::Time Presence::ValidUntil(int64_t lease) const {
  const std::lock_guard lock(mutex_);
  return lease == state_.lease ? renewer_.ValidUntil(lease) : absl::InfinitePast();
}

void Presence::SetDescription(std::string description) {
  const std::lock_guard lock(mutex_);
  description_ = std::move(description);
}

void Presence::Resign(int64_t lease) {
  const std::lock_guard lock(mutex_);
  if (lease == 0 || lease != state_.lease) return;
  resigned_ = std::exchange(state_.lease, 0);
  renewer_.Drop(lease);
}

absl::Status Presence::Revoke() {
  std::unique_lock lock(mutex_);
  const int64_t lease = std::exchange(resigned_, 0);
  lock.unlock();
  // If this fails, the lease still ends in time, since nobody renews it.
  return lease == 0 ? absl::OkStatus() : EndLease(client_, lease, kRefreshTimeout);
}

absl::StatusOr<int64_t> Presence::Grant() {
  api::Grant grant;
  grant.set_ttl_seconds(absl::ToInt64Seconds(kLeaseTime));
  const absl::Time asked = Now();
  api::LeaseReply lease;
  ENCKE_TRY(client_.Call("Lease.LeaseGrant", grant, lease, kRefreshTimeout));
  renewer_.Start(lease.id(), asked + absl::Seconds(lease.ttl_seconds()));
  return lease.id();
}

absl::Status Presence::Refresh() {
  if (const int64_t held = state().lease; !renewer_.IsRenewing(held)) Resign(held);
  ENCKE_TRY(Revoke());
  std::unique_lock lock(mutex_);
  int64_t lease = state_.lease;
  const std::string description = description_;
  lock.unlock();
  const bool is_new = lease == 0;
  if (is_new) {
    ENCKE_ASSIGN(lease, Grant());
  }

  api::Txn txn;
  if (is_new || description != written_description_) {
    api::Put& put = *txn.add_then()->mutable_put();
    put.set_key(layout_.member(name_));
    put.set_value(description);
    put.set_lease(lease);
  }
  *txn.add_then()->mutable_read() = layout_.state();
  absl::StatusOr<api::TxnReply> answer = client_.Transact(txn, kRefreshTimeout);
  if (!is_new && absl::IsResourceExhausted(answer.status())) {
    // A full etcd must not cost the lease. The description can wait.
    txn.mutable_then()->DeleteSubrange(0, txn.then_size() - 1);
    answer = client_.Transact(txn, kRefreshTimeout);
  } else if (answer.ok()) {
    written_description_ = description;
  }
  if (is_new && !answer.ok()) renewer_.Drop(lease);
  ENCKE_ASSIGN(const api::TxnReply reply, std::move(answer));

  lock.lock();
  state_.roster = layout_.RosterIn(reply.results().rbegin()->read());
  if (is_new) state_.lease = lease;
  const bool listed = state_.roster.members.contains(name_);
  lock.unlock();
  if (!listed) Resign(lease);
  return absl::OkStatus();
}

void RevokeLease(const Options& options, int64_t lease) {
  Client client(options.members);
  EndLease(client, lease, absl::Seconds(1)).IgnoreError();
}

}  // namespace encke::etcd
