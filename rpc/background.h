#pragma once

#include <functional>
#include <memory>

#include "absl/time/time.h"
#include "rpc/loop.h"

namespace encke::rpc {

// Threads that do for a loop what would block it. Each user bounds the jobs that it has queued.
class Background {
 public:
  // What follows from a job. It runs on the loop's thread, unless this has been destroyed by then.
  using Continuation = std::function<void()>;

  explicit Background(Loop& loop, unsigned threads = 1);
  // Waits for every job, even those that have not begun.
  ~Background();

  // Jobs begin in order. A sequel may be null.
  void Run(std::function<Continuation()> job);

  // The rest are for jobs.
  void Post(Continuation continuation);
  bool stopping() const;
  // Returns false, at once, when it is stopping.
  bool Rest(absl::Duration duration);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace encke::rpc
