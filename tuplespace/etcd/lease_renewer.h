// Renews one lease in etcd, and knows until when it cannot have ended.
#pragma once

#include <deque>
#include <mutex>

#include "etcd/api.pb.h"
#include "rpc/background.h"
#include "rpc/connection.h"
#include "tuplespace/etcd/options.h"

namespace encke::etcd {

// A leader that dies is replaced once this has passed. It outlasts an election in etcd.
inline constexpr absl::Duration kLeaseTime = absl::Seconds(3);

// Renewals go to the members in turn, and none waits for the one before. So a slow
// answer still counts, and a member that is silent delays no other. Its methods are safe from any
// thread.
class LeaseRenewer {
 public:
  LeaseRenewer(rpc::Loop& loop, const Options& options);
  ~LeaseRenewer() { own_loop_.Stop(); }

  // Takes the place of the lease before.
  void Keep(int64_t lease, absl::Time sure_until);
  void Drop(int64_t lease);
  // False once it has been dropped, or etcd has said that it has ended.
  bool Keeps(int64_t lease) const;
  absl::Time SureUntil(int64_t lease) const;

 private:
  void Renew();
  void Extend(int64_t lease, absl::Time sure_until);

  // A member that has lost its quorum may still renew a lease, but it cannot answer this.
  etcd_api::Txn quorum_check_;

  mutable std::mutex mutex_;
  int64_t lease_ = 0;
  absl::Time sure_until_;

  // These belong to its thread.
  rpc::Loop own_loop_;
  std::deque<rpc::Connection> members_;
  size_t renewals_ = 0;
  rpc::Timer timer_{own_loop_, [this] { Renew(); }};

  rpc::Background thread_;
};

}  // namespace encke::etcd
