// A fake etcd: one consistent store that three members serve. It is the simulation's only durable
// state. tests/tuplespace runs the same client against the real etcd.
#pragma once

#include <map>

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

  // The methods that each member serves.
  rpc::Methods Methods();
  // Without a quorum it answers nothing. Its leases are renewed when the quorum returns.
  void SetQuorum(bool quorum);
  // A write while it is full raises an alarm, and writes then fail until the alarm is cleared.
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
  // No history is kept: a read at this revision or later sees the current state.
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
