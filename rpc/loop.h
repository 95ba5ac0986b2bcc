#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/time/time.h"

namespace encke::rpc {

class Reactor;

// An event loop on a gRPC completion queue. Every callback of its servers and connections runs on
// the thread that calls Run, so a message is handled with no hand-off between threads.
// It outlives them, and they are destroyed on that thread or while Run is not running.
class Loop {
 public:
  Loop();
  ~Loop();

  // Returns after Stop. Blocks without spinning while there is nothing to do.
  void Run();
  // From any thread, and for good. Tasks that were posted before it still run.
  void Stop();
  // From any thread. Tasks run in order, and are dropped once the loop has stopped.
  void Post(std::function<void()> task);

  // Runs after each burst of events and timers, before what they sent is flushed. It returns the
  // time by which it wants to run again.
  void AfterEachTurn(std::function<absl::Time()> hook);

 private:
  friend class Connection;
  friend class Server;
  friend class Timer;

  std::unique_ptr<Reactor> reactor_;
};

// A timer of the loop's thread. Destroying it cancels it.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> callback);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Replaces the earlier time. InfiniteFuture cancels.
  void Set(absl::Time when);

 private:
  Reactor& reactor_;
  // Shared, so that the callback may destroy its own timer.
  std::shared_ptr<std::function<void()>> callback_;
  std::optional<std::pair<absl::Time, uint64_t>> key_;
};

}  // namespace encke::rpc
