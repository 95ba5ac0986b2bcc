// A space that follows the one in etcd, and may come to lead it.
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

// Used on the loop's thread. A watch tells it when to read the log, so a watch that is lost or
// compacted costs only a moment.
class Replica {
 public:
  Replica(rpc::Loop& loop, const Options& options, tuplespace::SpillPolicy spill);
  ~Replica() { log_.Interrupt(); }

  // Whether it has ever caught up, and so has found the log sound.
  bool loaded() const { return loaded_; }
  // Of the last try to catch up. After INVALID_ARGUMENT or DATA_LOSS there is no other.
  const absl::Status& health() const { return health_; }
  bool refused() const { return absl::IsInvalidArgument(health_) || absl::IsDataLoss(health_); }
  tuplespace::Space& space() { return *space_; }
  const Roster& roster() const { return roster_; }
  uint64_t term() const { return term_; }

  // Calls back once the space has all that was committed before this call, or with the error.
  void WhenCurrent(std::function<void(const absl::Status&)> callback);

  // Tries to lead, once after each read that found no leader. An error is as for SpaceLog::Claim.
  void Campaign(int64_t lease, const std::string& name,
                const std::function<void(const absl::Status&)>& on_error);
  // Set once it has won, and from then on it follows no more: the space is its owner's to change.
  std::optional<int64_t> leading_lease() const { return leading_lease_; }
  SpaceLog& log() { return log_; }

 private:
  using Callbacks = std::vector<std::function<void(const absl::Status&)>>;

  void PollBy(absl::Time when);
  void Poll();
  void Apply(const absl::StatusOr<SpaceLog::News>& news);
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

  // The log is the background thread's.
  bool busy_ = false;
  absl::Time last_poll_ = absl::InfinitePast();
  absl::Time next_poll_ = absl::InfiniteFuture();
  absl::Time campaigned_after_ = absl::InfinitePast();
  Callbacks after_this_poll_;
  Callbacks after_next_poll_;
  rpc::Timer timer_{loop_, [this] { Poll(); }};

  std::unique_ptr<rpc::Connection> watch_;
  size_t watched_member_ = 0;
  // Reads that found news since the watch last told of any.
  int unannounced_ = 0;
  rpc::Background background_{loop_};
};

}  // namespace encke::etcd
