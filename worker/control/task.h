// An assignment that this worker holds, and the waits that end when it is taken back.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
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
  void Recall() { recall_.request_stop(); }
  bool recalled() const { return recall_.stop_requested(); }
  // Makes Await look again.
  void Wake();

  // CANCELLED once recalled, and DEADLINE_EXCEEDED if `ready` was not true in time.
  absl::Status Await(const std::function<bool()>& ready, absl::Time deadline);

  // A recall requests this stop.
  const std::stop_source& recall() const { return recall_; }
  // While the result lives, a recall runs `interrupt`: at once, if it has come already.
  [[nodiscard]] std::stop_callback<std::function<void()>> OnRecall(
      std::function<void()> interrupt) const {
    return std::stop_callback(recall_.get_token(), std::move(interrupt));
  }

 private:
  std::mutex mutex_;
  std::condition_variable woken_;
  uint64_t wakes_ = 0;
  std::stop_source recall_;
  const std::stop_callback<std::function<void()>> wake_on_recall_ = OnRecall([this] { Wake(); });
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
