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
// the thread that calls Run, so a message needs no hand-off between threads. The loop must outlive
// its servers and connections, which are destroyed on that thread or while Run is not running.
class Loop {
 public:
  Loop();
  ~Loop();

  // Returns after Stop. Blocks without spinning while there is nothing to do.
  void Run();
  // Stops the loop permanently, from any thread. Tasks that were posted earlier still run.
  void Stop();
  // From any thread. Tasks run in order, and are dropped once the loop has stopped.
  void Post(std::function<void()> task);

  // A turn is one iteration of the loop. `hook` runs in each turn, after the events and timers and
  // before their messages are flushed. It returns the time by which it must run again.
  void AfterEachTurn(std::function<absl::Time()> hook);

 private:
  friend class Connection;
  friend class Server;
  friend class Timer;

  std::unique_ptr<Reactor> reactor_;
};

// Runs a callback on the loop's thread, and is used only there. Destroying a timer cancels it.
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
