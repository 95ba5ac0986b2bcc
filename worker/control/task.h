// An assignment that this worker holds, and the waits that end when it is taken back.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "encke/v1/job.pb.h"
#include "encke/v1/tuples.pb.h"

namespace encke::worker {

class Task {
 public:
  // The tuple, and the lease under which it is held.
  uint64_t id = 0;
  uint64_t lease = 0;
  std::string key;
  // The same, unless it races another attempt at that job.
  std::string job;
  // Belongs to the thread that carries it out, once the task is queued.
  v1::Assignment assignment;
  const absl::Time received = Now();

  // A transaction to add to, which fails once the assignment has ended.
  v1::Transaction WhileAssigned() const;

  // These three are safe from any thread.
  void Recall();
  bool recalled() const { return recalled_; }
  // Makes Await look again.
  void Wake();

  // CANCELLED once recalled, and DEADLINE_EXCEEDED if `ready` was not true in time.
  absl::Status Await(const std::function<bool()>& ready, absl::Time deadline);

  // While the result lives, a recall runs `interrupt`: at once, if it has come already.
  [[nodiscard]] auto OnRecall(std::function<void()> interrupt) {
    SetInterrupt(std::move(interrupt));
    return absl::MakeCleanup([this] { SetInterrupt(nullptr); });
  }

 private:
  void SetInterrupt(std::function<void()> interrupt);

  std::mutex mutex_;
  std::condition_variable woken_;
  uint64_t wakes_ = 0;
  std::atomic<bool> recalled_ = false;
  std::function<void()> interrupt_;
};

// Wakes tasks that wait for what any thread may bring about: memory, bytes or a broker.
class Notifier {
 public:
  void Notify();
  // As Task::Await, and looks again at each ring.
  absl::Status Await(Task& task, const std::function<bool()>& ready, absl::Time deadline);

 private:
  std::mutex mutex_;
  std::list<Task*> waiting_;
};

}  // namespace encke::worker
