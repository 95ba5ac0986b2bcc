// An assignment that this worker holds. The broker may recall (cancel) it, which ends its waits.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "base/clock.h"
#include "proto/assignment.h"

namespace encke::worker {

class Task {
 public:
  // The assignment tuple's id, the lease under which the tuple is held, and its key.
  uint64_t id = 0;
  uint64_t lease = 0;
  std::string key;
  // For an attempt or a prefetch, the key of its job. Otherwise the same as `key`.
  std::string job_key;
  // Once the task is queued, only the thread that carries it out may change it.
  schema::Assignment assignment;
  bool is_prefetch = false;
  const absl::Time received = Now();

  // Only for an attempt or a prefetch.
  v1::JobAssignment& job() { return std::get<v1::JobAssignment>(assignment); }
  const v1::JobAssignment& job() const { return std::get<v1::JobAssignment>(assignment); }

  // Starts a transaction that fails if the assignment has ended.
  v1::Transaction WhileAssigned() const;

  // These three are safe from any thread.
  void Recall() { recall_.request_stop(); }
  bool recalled() const { return recall_.stop_requested(); }
  // Makes Await check its condition again.
  void Wake();

  // CANCELLED once recalled, and DEADLINE_EXCEEDED if `ready` was not true in time.
  absl::Status Await(const std::function<bool()>& ready, absl::Time deadline);

  // Requesting this stop is the same as calling Recall.
  const std::stop_source& recall() const { return recall_; }
  // While the result lives, a recall runs `interrupt`. It runs at once if already recalled.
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

// Wakes the tasks that wait for something shared, such as free memory, a transfer or a broker.
class Notifier {
 public:
  void Notify();
  // Like Task::Await, but also checks `ready` on each Notify.
  absl::Status Await(Task& task, const std::function<bool()>& ready, absl::Time deadline);

 private:
  std::mutex mutex_;
  std::list<Task*> waiting_;
};

}  // namespace encke::worker
