// A follower's copy of the space in etcd, which becomes the leader's if it wins an election.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rpc/background.h"
#include "rpc/connection.h"
#include "tuplespace/etcd/log.h"
#include "tuplespace/space.h"

namespace encke::etcd {

// Used on the loop's thread. An etcd watch only tells the replica when to read the log, so a watch
// that is lost or compacted costs only a short delay.
class Replica {
 public:
  Replica(rpc::Loop& loop, const Options& options, tuplespace::SpillPolicy spill);
  ~Replica() { log_.Interrupt(); }

  // Whether the replica has ever caught up, and so has found the log undamaged.
  bool loaded() const { return loaded_; }
  // The outcome of the last try to catch up. INVALID_ARGUMENT and DATA_LOSS end the tries for good.
  const absl::Status& health() const { return health_; }
  bool refused() const { return absl::IsInvalidArgument(health_) || absl::IsDataLoss(health_); }
  tuplespace::Space& space() { return *space_; }
  const Roster& roster() const { return roster_; }
  uint64_t term() const { return term_; }

  // Calls back once the space has all that was committed before this call, or with the error.
  void WhenCurrent(std::function<void(const absl::Status&)> callback);

  // Tries to become leader, once for each read that found none. Errors are as for SpaceLog::Claim.
  void Campaign(int64_t lease, const std::string& name,
                const std::function<void(const absl::Status&)>& on_error);
  // Set once a campaign has won. The replica then stops following, and its owner changes the space.
  std::optional<int64_t> leading_lease() const { return leading_lease_; }
  SpaceLog& log() { return log_; }

 private:
  using Callbacks = std::vector<std::function<void(const absl::Status&)>>;

  void PollBy(absl::Time when);
  void Poll();
  void Apply(const absl::StatusOr<SpaceLog::Update>& update);
  void Watch();

  rpc::Loop& loop_;
  const Options options_;
  const tuplespace::SpillPolicy spill_;
  SpaceLog log_;
  std::unique_ptr<tuplespace::Space> space_ = std::make_unique<tuplespace::Space>(spill_);
  Roster roster_;
  uint64_t term_ = 0;
  bool loaded_ = false;
  absl::Status health_;
  std::optional<int64_t> leading_lease_;

  // True while the background thread is using `log_`.
  bool busy_ = false;
  absl::Time last_poll_ = absl::InfinitePast();
  absl::Time next_poll_ = absl::InfiniteFuture();
  absl::Time campaigned_after_ = absl::InfinitePast();
  Callbacks after_this_poll_;
  Callbacks after_next_poll_;
  rpc::Timer timer_{loop_, [this] { Poll(); }};

  std::unique_ptr<rpc::Connection> watch_;
  size_t watched_member_ = 0;
  // How many reads have found writes since the watch last sent a notification.
  int unannounced_ = 0;
  rpc::Background background_{loop_};
};

}  // namespace encke::etcd
