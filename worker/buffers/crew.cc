#include "worker/buffers/crew.h"

namespace encke::worker {

Crew::~Crew() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  for (const Chore& chore : running_) chore.task->Recall();
  changed_.notify_all();
}

void Crew::Add(std::shared_ptr<Task> task, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.remove_if([](const Chore& chore) { return chore.task->recalled(); });
  queue_.push_back({std::move(task), std::move(work)});
  if (threads_.size() < std::min(queue_.size() + running_.size(), max_threads_)) {
    threads_.emplace_back([this] { Serve(); });
  }
  changed_.notify_one();
}

void Crew::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const auto chore = queue_.begin();
    running_.splice(running_.end(), queue_, chore);
    lock.unlock();
    if (!chore->task->recalled()) chore->work();
    // What it holds goes without the lock, since freeing memory wakes other threads.
    chore->work = nullptr;
    lock.lock();
    running_.erase(chore);
  }
}

}  // namespace encke::worker
