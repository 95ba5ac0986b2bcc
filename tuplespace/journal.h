// Keeps a store up to date with a space, by group commit on a thread of its own.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/units.h"
#include "rpc/background.h"
#include "tuplespace/space.h"
#include "tuplespace/store.h"

namespace encke::tuplespace {

// Used on the loop's thread, or while the loop is not running. One batch is in flight at a time,
// and later changes form the next. Destruction waits for that commit, and drops the callbacks.
class Journal {
 public:
  // How long a change that nobody waits for stays in memory only. Most tuples are gone by then.
  static constexpr absl::Duration kLazyDelay = absl::Milliseconds(50);
  static constexpr uint64_t kMaxBacklogBytes = 256 * kMiB;

  // `on_fatal` runs once if the store is fenced or damaged. Nothing becomes durable after that.
  Journal(Space& space, Committer& store, rpc::Loop& loop,
          std::function<void(const absl::Status&)> on_fatal);

  // Runs `callback` once everything that is in the space at the end of this turn is durable.
  // Callbacks run in the order given, and never inside this call.
  // If commits have been failing for seconds, `give_up` runs in its place, with UNKNOWN.
  using GiveUp = std::function<void(const absl::Status&)>;
  void WhenDurable(std::function<void()> callback, GiveUp give_up = nullptr);
  // Whether the batch that wrote this tuple has been committed, even if later commits have failed.
  bool IsDurable(uint64_t tuple_id) const { return tuple_id <= last_durable_id_; }

  // Must be called at the end of every turn. Only this takes batches from the space, so a turn's
  // changes are stored atomically. Returns the time by which it must be called again.
  absl::Time Pump(absl::Time now);

  // Returns an error while a failed commit is being retried, or the backlog is past its bound.
  absl::Status health() const;

  // Blocks until the store has everything, and runs the callbacks. Gives up at the first commit
  // that it starts and that fails.
  absl::Status Flush();

 private:
  struct Callback {
    std::function<void()> on_durable;
    GiveUp give_up;
  };
  using Callbacks = std::vector<Callback>;

  // In kFailed the batch is kept, to be tried again. kDead follows a fatal error.
  enum class State { kIdle, kCommitting, kFailed, kDead };

  static void RunAll(const Callbacks& callbacks);
  void GiveUpWaiting();
  void BeginBatch();
  void StartCommit();
  // Handles the outcome of the commit in flight, if that commit has finished.
  void HandleOutcome();
  absl::Status AwaitCommit();

  Space& space_;
  Committer& store_;
  const std::function<void(const absl::Status&)> on_fatal_;

  uint64_t last_durable_id_;
  uint64_t last_batch_id_ = 0;
  State state_ = State::kIdle;
  absl::Status failure_;
  absl::Time failing_since_;
  Backoff backoff_{absl::Milliseconds(50), absl::Seconds(2)};
  // When to commit lazily, or to retry.
  std::optional<absl::Time> due_;
  uint64_t batch_bytes_ = 0;
  Callbacks after_this_batch_;
  Callbacks after_next_batch_;
  // Only the commit thread may touch this while the state is kCommitting.
  Batch batch_;
  std::future<absl::Status> outcome_;
  rpc::Background background_;
};

}  // namespace encke::tuplespace
