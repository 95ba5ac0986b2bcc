#pragma once

#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace encke::rpc {

// An event loop on a gRPC completion queue. Every callback of its servers and connections runs on
// the thread that calls Run, so a message is handled with no hand-off between threads.
// It outlives them, and they are destroyed on that thread or while Run is not running.
class Loop {
 public:
  Loop();
  ~Loop();

  // Returns after Stop. Blocks without spinning while there is nothing to do.
  void Run();
  // From any thread.
  void Stop();
  // From any thread. Tasks run in order, and are dropped once the loop has stopped.
  void Post(std::function<void()> task);

  // Runs after each burst of events and timers, before what they sent is flushed. It returns the
  // time by which it wants to run again.
  void AfterEachTurn(std::function<absl::Time()> hook);
};

// A timer of the loop's thread. Destroying it cancels it.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> callback);
  ~Timer();

  // Replaces the earlier time. InfiniteFuture cancels.
  void Set(absl::Time when);
};

}  // namespace encke::rpc
