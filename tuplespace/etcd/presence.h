// Keeps a member on the roster, under the etcd lease with which it may also lead.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "rpc/background.h"
#include "tuplespace/etcd/layout.h"
#include "tuplespace/etcd/lease_renewer.h"

namespace encke::etcd {

// It works on threads of its own, so that a long turn of the loop does not cost the lead.
class Presence {
 public:
  // `on_change` runs on the loop's thread after each try.
  Presence(rpc::Loop& loop, const Options& options, std::string name, std::string description,
           std::function<void()> on_change);
  ~Presence() { client_.Interrupt(); }

  struct State {
    // 0 if there is none.
    int64_t lease = 0;
    // Of the last try.
    absl::Status failure;
    Roster roster;
  };
  State state() const;
  // Until when etcd cannot have ended this lease.
  absl::Time SureUntil(int64_t lease) const;
  void Describe(std::string description);
  // Has the lease revoked, and takes another.
  void Resign(int64_t lease);

 private:
  // Takes a lease if it has none, writes its description if that is new, and reads the roster.
  absl::Status Refresh();
  absl::StatusOr<int64_t> Grant();
  absl::Status Revoke();

  const Layout layout_;
  const std::string name_;
  Client client_;
  // As etcd has it.
  std::string described_;
  std::atomic<int> unheard_ = 0;

  mutable std::mutex mutex_;
  std::string description_;
  State presence_state_;
  int64_t resigned_ = 0;

  LeaseRenewer renewer_;
  rpc::Background background_;
};

// Ends a lease now, so that nobody waits for it. Blocks for up to a second.
void RevokeLease(const Options& options, int64_t lease);

}  // namespace encke::etcd
