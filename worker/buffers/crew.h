// Threads for the transfers that no device waits for.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "worker/control/task.h"

namespace encke::worker {

// Thread-safe. Its queue holds no more than the worker's assignments.
class Crew {
 public:
  explicit Crew(size_t max_threads) : max_threads_(max_threads) {}
  // Recalls the tasks that are running, and waits for them.
  ~Crew();

  // The work is left undone if the task is recalled before its turn.
  void Add(std::shared_ptr<Task> task, std::function<void()> work);

 private:
  struct Chore {
    std::shared_ptr<Task> task;
    std::function<void()> work;
  };

  void Serve();

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Chore> queue_;
  std::list<Chore> running_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace encke::worker
