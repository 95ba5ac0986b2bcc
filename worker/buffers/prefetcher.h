// Fetches a job's inputs into the buffer cache while its device is still running another job.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "worker/buffers/task_context.h"

namespace encke::worker {

// Thread-safe. Best effort: the attempt itself fetches whatever has not arrived or was evicted.
class Prefetcher {
 public:
  explicit Prefetcher(const TaskContext& context) : context_(context) {}

  void Begin(const Task& task);
  // The job's attempt is gathering its inputs, so a prefetch that has not started is skipped.
  void NoteAttemptStarted(const std::string& key);
  // Ends the prefetch once the attempt has finished gathering, and adds its arrivals to `report`.
  void End(const std::string& key, v1::Report& report);
  // Cancels the prefetches of jobs that are no longer assigned to this worker.
  void CancelUnassigned();

 private:
  struct Prefetch {
    // Separate from the assignment's task, since the fetch goes on when the attempt replaces that.
    Task task;
    // The names in the cache that only this job can use.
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
