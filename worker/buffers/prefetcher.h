// Brings a job's inputs to the shelf while its device is still at work on another job.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "worker/buffers/task_context.h"

namespace encke::worker {

// Thread-safe. A job needs nothing of it: the attempt fetches whatever has not come, or has had to
// make room again.
class Prefetcher {
 public:
  explicit Prefetcher(const TaskContext& context) : context_(context) {}

  void Begin(const Task& task);
  // The attempt has begun, so there is no use in starting.
  void NoteAttemptStarted(const std::string& key);
  // The attempt has its inputs, or has failed to get them. Adds those that came early.
  void End(const std::string& key, v1::Report& report);
  // Gives up the jobs that are no longer meant for this worker.
  void CancelUnassigned();

 private:
  struct Prefetch {
    // Not the assignment's own, since the work goes on when a prefetch gives way to its attempt.
    Task task;
    // Names on the shelf that only this job has a use for.
    std::vector<std::string> transients;
    std::vector<v1::Arrival> arrivals;
    bool attempt_started = false;
  };

  void Cancel(Prefetch& prefetch);

  const TaskContext& context_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Prefetch>> prefetches_;
  ThreadPool threads_{4};
};

}  // namespace encke::worker
