#pragma once

#include <functional>
#include <memory>

#include "absl/time/time.h"
#include "rpc/loop.h"

namespace encke::rpc {

// Threads that run the jobs that would block a loop. Each owner bounds how many jobs it queues.
class Background {
 public:
  // Runs on the loop's thread after a job, unless the Background has been destroyed by then.
  using Continuation = std::function<void()>;

  explicit Background(Loop& loop, unsigned threads = 1);
  // Waits for every job, even those that have not begun.
  ~Background();

  // Jobs begin in order. A job may return a null continuation.
  void Run(std::function<Continuation()> job);

  // The remaining methods are for jobs to call.
  void Post(Continuation continuation);
  bool stopping() const;
  // Sleeps for `duration`. Returns false, at once, if the Background is being destroyed.
  bool Sleep(absl::Duration duration);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace encke::rpc
