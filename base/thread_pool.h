// Threads for work that blocks.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace encke {

// Starts a thread that no signal is delivered to. The program's own threads then get them all, and
// writing to a closed pipe is an ordinary error.
std::jthread StartThreadWithoutSignals(std::function<void()> body);

// Thread-safe. Work begins in the order in which it was added, and a thread starts only when all
// the others are busy. Each owner bounds how much work it queues.
class ThreadPool {
 public:
  explicit ThreadPool(size_t max_threads) : max_threads_(max_threads) {}
  // Stops all work that was given a `stop`, and waits for the rest, even if it has not begun.
  ~ThreadPool();

  // The work is skipped if `stop` is requested before its turn.
  void Add(std::function<void()> work, std::stop_source stop = std::stop_source(std::nostopstate));

 private:
  struct Item {
    std::function<void()> work;
    std::stop_source stop;
  };

  void Serve();

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Item> queued_;
  std::list<Item> running_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace encke
