#include "broker/cluster/cluster_member.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "broker/access/authentication.h"
#include "broker/api/methods.h"
#include "proto/schema.h"
#include "rpc/broker_list.h"

namespace encke::broker {

ClusterMember::ClusterMember(rpc::Loop& loop, etcd::Options etcd, ClusterStore& store,
                             Leader::Settings settings)
    : loop_(loop),
      etcd_(std::move(etcd)),
      store_(store),
      settings_(std::move(settings)),
      replica_(std::make_unique<etcd::Replica>(loop_, etcd_, settings_.folder.spill)),
      refusal_(rpc::ChoosingLeader()) {}

ClusterMember::~ClusterMember() { DestroyLeader(); }

void ClusterMember::AddMethods(rpc::Methods& methods) {
  const rpc::Acceptor cluster =
      Unary<v1::ClusterRequest>([this](const StreamPtr& stream, const auto&) {
        housekeeper_.QueryMembers([this, stream](const etcd::Housekeeper::Report& report) {
          const absl::StatusOr<rpc::Identity> caller = Authenticate(
              replica_->space(), settings_.policy.authority.get(), stream->origin, Now());
          const absl::Status may =
              caller.ok() ? CheckRole(*caller, Method("Cluster")) : caller.status();
          if (!may.ok()) return stream->Finish(may);
          v1::ClusterState state = State();
          state.mutable_etcd()->Add(report.members.begin(), report.members.end());
          state.set_etcd_warning(report.warning);
          if (state.outage().empty() && std::ranges::any_of(report.members, etcd::IsFull)) {
            state.set_outage("etcd is full");
          }
          Reply<v1::ClusterState>(*stream, state);
        });
      });
  const auto identify = [this](rpc::Stream& caller) {
    caller.identity =
        PresumedIdentity(replica_->space(), settings_.policy.authority.get(), caller.origin);
    return absl::OkStatus();
  };
  methods[Method("Cluster")] = cluster_calls_.WithLimits(Method("Cluster"), identify, cluster);
  for (const char* service : kServices) router_.AddService(service, methods);
}

absl::Time ClusterMember::Turn() {
  absl::Time next = cluster_calls_.Turn();
  if (follower_) next = std::min(next, follower_->Turn());
  if (!leader_ && replica_->leading_lease()) TakeLead();
  if (leader_) {
    if (const std::optional<absl::Time> due = Lead()) return std::min(next, *due);
    StepDown();
  }
  return std::min(next, Follow());
}

void ClusterMember::TakeLead() {
  router_.Disconnect(refusal_ = rpc::ChoosingLeader());
  follower_.reset();
  campaign_failure_ = absl::OkStatus();
  address_conflict_since_ = absl::InfiniteFuture();
  leading_lease_ = replica_->leading_lease().value_or(0);
  replica_->space().set_capacity_bytes(housekeeper_.capacity_bytes());
  const auto make_blob_store = [this](Core& core, tuplespace::Journal& journal) {
    auto mirrors = std::make_unique<MirrorManager>(store_.disk(), loop_, core, journal, self_,
                                                   settings_.policy.no_rdma);
    mirrors->SetBrokers(ListBrokers());
    store_.SetMirrors(mirrors.get());
    return mirrors;
  };
  leader_ = std::make_unique<Leader>(
      Leader::Parts{loop_, replica_->space(), replica_->log(), make_blob_store, self_.store()},
      settings_);
  rpc::Methods methods;
  leader_->AddMethods(methods);
  router_.Connect(std::move(methods));
  Log("leading in term ", replica_->term());
}

// Answers are sent only at the end of a turn, after the lease is checked here. So no answer is sent
// that a newer leader could have outdated.
std::optional<absl::Time> ClusterMember::Lead() {
  replica_->space().set_capacity_bytes(housekeeper_.capacity_bytes());
  const absl::Time next = leader_->Turn();
  if (absl::IsDataLoss(leader_->fatal_error())) fatal_error_ = leader_->fatal_error();
  const absl::Time valid_until = presence_->ValidUntil(leading_lease_);
  const absl::Time now = Now();
  if (leader_->fatal_error().ok() && now < valid_until && !yielding_) {
    return std::min({next, valid_until, housekeeper_.MaintainIfDue(now)});
  }
  Log("no longer leading: ", !leader_->fatal_error().ok() ? leader_->fatal_error().message()
                             : yielding_ ? "its disk is full, and another broker's is not"
                                         : "its lease in etcd was not renewed in time");
  return std::nullopt;
}

// The space in memory may be ahead of etcd, so a new replica loads it afresh.
void ClusterMember::StepDown() {
  Resign(std::exchange(leading_lease_, 0));
  DestroyLeader();
  replica_ = std::make_unique<etcd::Replica>(loop_, etcd_, settings_.folder.spill);
}

void ClusterMember::DestroyLeader() {
  router_.Disconnect(refusal_ = WhyNoLeader());
  store_.SetMirrors(nullptr);
  replica_->log().Interrupt();
  leader_.reset();
}

void ClusterMember::Resign(int64_t lease) {
  presence_->Resign(lease);
  presence_state_ = presence_->state();
}

void ClusterMember::OnPresenceChanged() {
  presence_state_ = presence_->state();
  const Brokers brokers = ListBrokers();
  if (MirrorManager* mirrors = store_.mirrors()) mirrors->SetBrokers(brokers);
  if (const bool full = store_.disk().IsNearlyFull(); full != self_.disk_full()) {
    Log("the disk of its state folder ", full ? "is full" : "has room again");
    self_.set_disk_full(full);
    presence_->SetDescription(self_.SerializeAsString());
  }
  yielding_ = self_.disk_full() && std::ranges::any_of(brokers, [this](const auto& broker) {
                return !broker.disk_full() && broker.address() != self_.address();
              });
}

absl::Time ClusterMember::Follow() {
  if (replica_->refused()) fatal_error_.Update(replica_->health());
  Route();
  if (!fatal_error_.ok() || !replica_->loaded()) return absl::InfiniteFuture();
  if (!joined_pool_) joined_pool_ = settings_.folder.JoinPool(replica_->space());
  if (!presence_) {
    presence_ = std::make_unique<etcd::Presence>(
        loop_, etcd_, self_.address(), self_.SerializeAsString(), [this] { OnPresenceChanged(); });
  }
  const absl::Time now = Now();
  if (const int64_t lease = presence_state_.lease;
      !yielding_ && now < presence_->ValidUntil(lease)) {
    replica_->Campaign(lease, self_.address(), [this, lease](const absl::Status& failure) {
      campaign_failure_ = failure;
      Resign(lease);
    });
  }
  const absl::Time next = SweepOrphans(now);
  return replica_->roster().leader ? next : std::min(next, housekeeper_.MaintainIfDue(now));
}

void ClusterMember::Route() {
  const std::optional<etcd::Roster::Entry>& leader = replica_->roster().leader;
  // A leader with this broker's address is usually this broker's old lease, which has yet to end.
  const bool led = replica_->health().ok() && leader && leader->value != self_.address();
  const int64_t lease = led ? leader->lease : 0;
  const bool conflict = leader && leader->value == self_.address() && replica_->health().ok();
  address_conflict_since_ =
      conflict ? std::min(address_conflict_since_, Now()) : absl::InfiniteFuture();
  if (led) campaign_failure_ = absl::OkStatus();
  const absl::Status refusal = led ? rpc::ChoosingLeader() : WhyNoLeader();
  if (lease == leading_lease_ && refusal == refusal_) return;
  if (refusal != rpc::ChoosingLeader() && refusal_ == rpc::ChoosingLeader()) Log(refusal.message());
  leading_lease_ = lease;
  router_.Disconnect(refusal_ = refusal);
  follower_.reset();
  if (!led) return;
  const auto address = rpc::ParseAddresses(leader->value, /*tcp_allowed=*/true);
  if (!address.ok()) return Log("cannot follow the leader: ", address.status().message());
  follower_ = std::make_unique<Follower>(loop_, *replica_, address->front(),
                                         settings_.policy.authority.get(), settings_.policy.limits);
  rpc::Methods methods;
  follower_->AddMethods(methods);
  router_.Connect(std::move(methods));
  Log("following ", leader->value, " in term ", replica_->term());
}

absl::Time ClusterMember::SweepOrphans(absl::Time now) {
  if (now < next_sweep_) return next_sweep_;
  std::vector<std::string> unreferenced = store_.disk().List();
  std::erase_if(unreferenced, [this](const std::string& buffer) {
    return !replica_->health().ok() || settings_.folder.IsForeign(buffer) ||
           replica_->space().Find(schema::kMirror, buffer) != nullptr;
  });
  for (const std::string& buffer : orphans_.Sweep(unreferenced, now)) store_.disk().Remove(buffer);
  return next_sweep_ = now + storage::OrphanTracker::kSweepEvery;
}

absl::Status ClusterMember::WhyNoLeader() const {
  for (const absl::Status& failure :
       {replica_->health(), presence_state_.failure, campaign_failure_}) {
    if (!failure.ok()) return rpc::NoLeader(failure.message());
  }
  if (address_conflict_since_ > Now() - 3 * etcd::kLeaseTime) return rpc::ChoosingLeader();
  return rpc::NoLeader(absl::StrCat("another broker advertises ", self_.address(),
                                    " too; give each its own --advertise"));
}

Brokers ClusterMember::ListBrokers() const {
  // A leader's replica no longer reads etcd, so its roster is stale.
  const etcd::Roster& roster = leader_ ? presence_state_.roster : replica_->roster();
  Brokers brokers;
  for (const auto& [name, member] : roster.members) {
    v1::ClusterState::Broker broker;
    if (!broker.ParseFromString(member.value)) continue;
    broker.set_leader(member.lease == leading_lease_);
    brokers.push_back(std::move(broker));
  }
  return brokers;
}

v1::ClusterState ClusterMember::State() const {
  v1::ClusterState state;
  state.set_pool(etcd_.pool);
  state.set_term(replica_->term());
  for (v1::ClusterState::Broker& broker : ListBrokers()) {
    *broker.mutable_store() = trust::WithGrants(broker.store());
    *state.add_brokers() = std::move(broker);
  }
  const absl::Status health = leader_     ? leader_->journal().health()
                              : follower_ ? absl::OkStatus()
                                          : refusal_;
  state.set_outage(std::string(health.message()));
  state.set_space_bytes(replica_->space().bytes());
  state.set_capacity_bytes(housekeeper_.capacity_bytes());
  CountMirrors(replica_->space(), leader_ ? &leader_->journal() : nullptr, state);
  return state;
}

absl::Status ClusterMember::Shutdown() {
  absl::Status status = fatal_error_;
  if (leader_) status.Update(leader_->journal().Flush());
  DestroyLeader();
  const int64_t lease = presence_ ? presence_->state().lease : 0;
  presence_.reset();
  if (lease != 0) etcd::RevokeLease(etcd_, lease);
  return status;
}

}  // namespace encke::broker
