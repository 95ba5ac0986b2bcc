#include "base/thread_pool.h"

#include <algorithm>
#include <csignal>

namespace encke {

std::jthread StartThreadWithoutSignals(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  std::jthread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (Item& item : queued_) item.stop.request_stop();
    for (Item& item : running_) item.stop.request_stop();
  }
  changed_.notify_all();
  threads_.clear();
}

void ThreadPool::Add(std::function<void()> work, std::stop_source stop) {
  const std::lock_guard lock(mutex_);
  // Otherwise the queue could grow with work that was stopped while every thread was busy.
  if (stop.stop_possible()) {
    queued_.remove_if([](const Item& item) { return item.stop.stop_requested(); });
  }
  queued_.push_back({std::move(work), std::move(stop)});
  // During destruction only running work can add more, and that work's thread then runs it.
  if (!stopping_ && threads_.size() < std::min(queued_.size() + running_.size(), max_threads_)) {
    threads_.push_back(StartThreadWithoutSignals([this] { Serve(); }));
  }
  changed_.notify_one();
}

void ThreadPool::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !queued_.empty(); });
    if (queued_.empty()) return;
    const auto item = queued_.begin();
    running_.splice(running_.end(), queued_, item);
    lock.unlock();
    if (!item->stop.stop_requested()) item->work();
    // Freeing what the work captured may wake other threads, so the lock is not held for it.
    item->work = nullptr;
    lock.lock();
    running_.erase(item);
  }
}

}  // namespace encke
