// Blocking work on a thread of its own, whose result an EventPump's source collects.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <stop_token>
#include <thread>

#include "base/thread_pool.h"

namespace encke::client {

// Destruction stops the work and waits for it, so the work must take no lock of its owner's.
template <typename Result>
class AsyncResult {
 public:
  AsyncResult(std::function<Result(const std::stop_token&)> work, std::function<void()> wake)
      : thread_(StartThreadWithoutSignals([this, work = std::move(work), wake = std::move(wake)] {
          result_.emplace(work(stop_.get_token()));
          ready_ = true;
          wake();
        })) {}
  AsyncResult(const AsyncResult&) = delete;
  AsyncResult& operator=(const AsyncResult&) = delete;
  ~AsyncResult() { stop_.request_stop(); }

  // Null until the work has ended.
  Result* result() { return ready_ ? &*result_ : nullptr; }

 private:
  std::stop_source stop_;
  std::optional<Result> result_;
  std::atomic<bool> ready_ = false;
  std::jthread thread_;
};

}  // namespace encke::client
