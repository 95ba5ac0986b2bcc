// Keeps a broker registered in the pool's roster, under the etcd lease with which it may also lead.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "rpc/background.h"
#include "tuplespace/etcd/layout.h"
#include "tuplespace/etcd/lease_renewer.h"

namespace encke::etcd {

// This works on its own threads, so that a long turn of the loop does not cost the leadership.
class Presence {
 public:
  // `on_change` runs on the loop's thread after each refresh, whether or not that succeeded.
  Presence(rpc::Loop& loop, const Options& options, std::string name, std::string description,
           std::function<void()> on_change);
  ~Presence() { client_.Interrupt(); }

  struct State {
    // 0 if there is none.
    int64_t lease = 0;
    // The outcome of the last refresh.
    absl::Status failure;
    Roster roster;
  };
  State state() const;
  // The time until which this lease is certainly valid.
  absl::Time ValidUntil(int64_t lease) const;
  void SetDescription(std::string description);
  // Gives the lease up. The next refresh revokes it, and takes another.
  void Resign(int64_t lease);

 private:
  // Takes a lease if there is none, writes the description if it has changed, and reads the roster.
  absl::Status Refresh();
  absl::StatusOr<int64_t> Grant();
  absl::Status Revoke();

  const Layout layout_;
  const std::string name_;
  Client client_;
  // The description as it was last written to etcd.
  std::string written_description_;
  std::atomic<int> unhandled_refreshes_ = 0;

  mutable std::mutex mutex_;
  std::string description_;
  State state_;
  int64_t resigned_ = 0;

  LeaseRenewer renewer_;
  rpc::Background background_;
};

// Ends a lease now, so that nobody waits for it. Blocks for up to a second.
void RevokeLease(const Options& options, int64_t lease);

}  // namespace encke::etcd
