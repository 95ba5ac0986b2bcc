// Renews one lease in etcd, and knows the time until which the lease is certainly valid.
#pragma once

#include <deque>
#include <mutex>

#include "etcd/api.pb.h"
#include "rpc/background.h"
#include "rpc/connection.h"
#include "tuplespace/etcd/options.h"

namespace encke::etcd {

// A leader that dies is replaced after this time, which is longer than an election within etcd.
inline constexpr absl::Duration kLeaseTime = absl::Seconds(3);

// Renewals go to etcd's members in turn, and none waits for the one before. So a slow answer still
// counts, and a silent member delays no other. The methods are safe from any thread.
class LeaseRenewer {
 public:
  LeaseRenewer(rpc::Loop& loop, const Options& options);
  ~LeaseRenewer() { own_loop_.Stop(); }

  // Renews this lease from now on, instead of the previous one.
  void Start(int64_t lease, absl::Time valid_until);
  void Drop(int64_t lease);
  // False once the lease has been dropped, or etcd has said that it has ended.
  bool IsRenewing(int64_t lease) const { return ValidUntil(lease) != absl::InfinitePast(); }
  absl::Time ValidUntil(int64_t lease) const;

 private:
  void Renew();
  void Extend(int64_t lease, absl::Time valid_until);

  // A member that has lost its quorum may still renew a lease, but cannot answer this read.
  etcd_api::Txn quorum_check_;

  mutable std::mutex mutex_;
  int64_t lease_ = 0;
  absl::Time valid_until_;

  // Only the renewer's own thread uses these.
  rpc::Loop own_loop_;
  std::deque<rpc::Connection> members_;
  size_t renewals_ = 0;
  rpc::Timer timer_{own_loop_, [this] { Renew(); }};

  rpc::Background thread_;
};

}  // namespace encke::etcd
