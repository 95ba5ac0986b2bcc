// One of a cluster's brokers: it follows, stands for election, leads, and steps down. It opens no
// socket or file itself, so the simulation runs it unchanged.
#pragma once

#include <memory>
#include <optional>

#include "broker/cluster/cluster_store.h"
#include "broker/cluster/follower.h"
#include "broker/leader/leader.h"
#include "rpc/method_router.h"
#include "storage/mirror_store.h"
#include "tuplespace/etcd/housekeeper.h"
#include "tuplespace/etcd/presence.h"

namespace encke::broker {

class ClusterMember {
 public:
  ClusterMember(rpc::Loop& loop, etcd::Options etcd, ClusterStore& store,
                Leader::Settings settings);
  ~ClusterMember();

  // No server with these methods may run once this is destroyed.
  void AddMethods(rpc::Methods& methods);
  // Call this before the first turn.
  void SetIdentity(v1::ClusterState::Broker self) { self_ = std::move(self); }
  // Call this at the end of each turn. Returns when it must next run.
  absl::Time Turn();
  // An error once the space has proved damaged or too new.
  const absl::Status& fatal_error() const { return fatal_error_; }

  // Call this after the loop has stopped. It flushes the journal, and lets another broker lead.
  absl::Status Shutdown();

 private:
  // Runs the leader's turn. Unset if this broker must step down.
  std::optional<absl::Time> Lead();
  void TakeLead();
  void StepDown();
  void DestroyLeader();
  absl::Time Follow();
  // Sends new calls to the current leader, or refuses them if there is none.
  void Route();
  absl::Time SweepOrphans(absl::Time now);
  void OnPresenceChanged();
  void Resign(int64_t lease);

  absl::Status WhyNoLeader() const;
  Brokers ListBrokers() const;
  v1::ClusterState State() const;

  rpc::Loop& loop_;
  const etcd::Options etcd_;
  ClusterStore& store_;
  const Leader::Settings settings_;
  v1::ClusterState::Broker self_;
  absl::Status fatal_error_;

  etcd::Housekeeper housekeeper_{loop_, etcd_};
  // Created only once the space is known to be undamaged, since it writes to etcd.
  std::unique_ptr<etcd::Presence> presence_;
  etcd::Presence::State presence_state_;
  std::unique_ptr<etcd::Replica> replica_;
  absl::Status campaign_failure_;
  // This broker's disk is full, so it leaves the lead to a broker whose disk is not.
  bool yielding_ = false;
  // Since when etcd has named a leader that has this broker's address.
  absl::Time address_conflict_since_ = absl::InfiniteFuture();

  // At most one of these two is set.
  std::unique_ptr<Leader> leader_;
  std::unique_ptr<Follower> follower_;
  // The etcd lease of whoever leads, or 0.
  int64_t leading_lease_ = 0;
  absl::Status refusal_;
  rpc::MethodRouter router_{refusal_};

  // The calls of Cluster, the one method that a broker answers whether or not there is a leader.
  OpenCalls cluster_calls_{settings_.policy.limits, OpenCalls::Batches::kWhole};

  bool joined_pool_ = false;
  storage::OrphanTracker orphans_;
  absl::Time next_sweep_ = absl::InfinitePast();
};

}  // namespace encke::broker
