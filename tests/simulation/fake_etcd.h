// etcd as its members' consensus makes it look: one store, with three ways in. It is the
// simulation's disk. tests/tuplespace runs the same client against the real one.
#pragma once

#include <map>
#include <set>

#include "etcd/api.pb.h"
#include "rpc/server.h"
#include "tests/simulation/world.h"

namespace encke::simulation {

namespace api = etcd_api;

class FakeEtcd {
 public:
  using Entries = std::map<std::string, api::KeyValue>;

  // `on_change` runs after each transaction that writes.
  explicit FakeEtcd(std::function<void(const Entries&)> on_change);

  // For each member's server.
  rpc::Methods Methods();
  // Without one it answers nothing, and its leases start afresh when it has one again.
  void SetQuorum(bool quorum);
  // It stays closed after that, until somebody clears its alarm.
  void SetFull(bool full) { full_ = full; }

 private:
  template <typename Request, typename Reply>
  rpc::Acceptor Answering(absl::StatusOr<Reply> (FakeEtcd::*answer)(const Request&));

  absl::StatusOr<api::TxnReply> Txn(const api::Txn& txn);
  absl::StatusOr<api::LeaseReply> Grant(const api::Grant& grant);
  absl::StatusOr<api::LeaseReply> KeepAlive(const api::LeaseName& name);
  absl::StatusOr<api::Nothing> Revoke(const api::LeaseName& name);
  absl::StatusOr<api::MemberStatus> Status(const api::Nothing& nothing);
  absl::StatusOr<api::Alarms> Alarm(const api::AlarmRequest& request);
  absl::StatusOr<api::Nothing> Compact(const api::Compaction& compaction);
  absl::StatusOr<api::Nothing> Defragment(const api::Nothing& nothing);

  bool Holds(const api::Comparison& comparison) const;
  absl::Status CheckRoom();
  void Changed();
  void ExpireLeases();

  struct Lease {
    absl::Duration ttl;
    absl::Time deadline;
  };

  const std::function<void(const Entries&)> on_change_;
  Entries entries_;
  int64_t revision_ = 1;
  // It keeps no history: a read of a later revision than this sees the present.
  int64_t compacted_ = 0;
  std::map<int64_t, Lease> leases_;
  int64_t last_lease_ = 0;
  std::map<int, std::shared_ptr<rpc::Stream>> watches_;
  int last_watch_ = 0;
  bool quorum_ = true;
  bool full_ = false;
  bool alarm_ = false;
};

}  // namespace encke::simulation
