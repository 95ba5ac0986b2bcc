#include "tuplespace/etcd/lease_renewer.h"

#include <algorithm>
#include <optional>

#include "base/clock.h"
#include "tuplespace/etcd/layout.h"

namespace encke::etcd {
namespace {

constexpr absl::Duration kRenewEvery = absl::Milliseconds(500);
// After an election in etcd, little of the lease is left for finding a member that answers.
constexpr absl::Duration kRenewUrgentlyEvery = absl::Milliseconds(150);
constexpr absl::Duration kUrgentTimeLeft = absl::Milliseconds(1750);

// `on_reply` runs only if a reply comes within kLeaseTime. A later one would be of no use.
template <typename Reply, typename OnReply>
void AskMember(rpc::Connection& member, const char* method,
               const google::protobuf::Message& request, const OnReply& on_reply) {
  const auto on_message = [on_reply](const std::string& bytes) {
    if (Reply reply; reply.ParseFromString(bytes)) on_reply(reply);
  };
  const auto call =
      member.Open(method, {.on_message = on_message, .on_close = [](const absl::Status&) {}},
                  After(kLeaseTime));
  call->Send(request);
  call->Finish(absl::OkStatus());
}

}  // namespace

LeaseRenewer::LeaseRenewer(rpc::Loop& loop, const Options& options) : thread_(loop) {
  *quorum_check_.add_then()->mutable_read() = Layout(options.pool).state();
  for (const Member& member : options.members) {
    members_.emplace_back(own_loop_, member.address, member.channel);
  }
  own_loop_.Post([this] { Renew(); });
  thread_.Run([this] {
    own_loop_.Run();
    return nullptr;
  });
}

void LeaseRenewer::Start(int64_t lease, absl::Time valid_until) {
  const std::lock_guard lock(mutex_);
  lease_ = lease;
  valid_until_ = valid_until;
}

void LeaseRenewer::Drop(int64_t lease) {
  const std::lock_guard lock(mutex_);
  if (lease == lease_) lease_ = 0;
}

absl::Time LeaseRenewer::ValidUntil(int64_t lease) const {
  const std::lock_guard lock(mutex_);
  return lease != 0 && lease == lease_ ? valid_until_ : absl::InfinitePast();
}

void LeaseRenewer::Extend(int64_t lease, absl::Time valid_until) {
  const std::lock_guard lock(mutex_);
  if (lease == lease_) valid_until_ = std::max(valid_until_, valid_until);
}

void LeaseRenewer::Renew() {
  std::unique_lock lock(mutex_);
  const int64_t lease = lease_;
  const absl::Duration left = valid_until_ - Now();
  lock.unlock();
  const bool urgent = lease != 0 && left > absl::ZeroDuration() && left < kUrgentTimeLeft;
  timer_.Set(After(urgent ? kRenewUrgentlyEvery : kRenewEvery));
  rpc::Connection& member = members_[renewals_++ % members_.size()];

  // A renewal counts once both the keep-alive and the quorum check are answered, in either order.
  struct Renewal {
    absl::Time asked;
    std::optional<absl::Duration> ttl;
    bool has_quorum = false;
  };
  const auto renewal = std::make_shared<Renewal>(Renewal{.asked = Now()});
  const auto conclude = [this, lease, renewal] {
    if (renewal->ttl && renewal->has_quorum) Extend(lease, renewal->asked + *renewal->ttl);
  };
  // The quorum check is sent even without a lease, to keep the connections ready for one.
  AskMember<api::TxnReply>(member, "etcdserverpb.KV.Txn", quorum_check_, [=](const api::TxnReply&) {
    renewal->has_quorum = true;
    conclude();
  });
  if (lease == 0) return;
  api::LeaseName name;
  name.set_id(lease);
  AskMember<api::LeaseReply>(member, "etcdserverpb.Lease.LeaseKeepAlive", name,
                             [=, this](const api::LeaseReply& reply) {
                               if (reply.ttl_seconds() <= 0) return Drop(lease);
                               renewal->ttl = absl::Seconds(reply.ttl_seconds());
                               conclude();
                             });
}

}  // namespace encke::etcd
