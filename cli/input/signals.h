// Signals, handled as ordinary calls on a thread of their own.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace encke::cli {

// Holds these signals back for the rest of the process's life. Make it before any thread starts,
// since threads inherit the mask.
class BlockedSignals {
 public:
  BlockedSignals(std::initializer_list<int> numbers);

 private:
  friend class SignalThread;
  sigset_t set_{};
  int any_number_;
};

// Calls `handler` with each signal, also one that came earlier, until it is destroyed.
class SignalThread {
 public:
  SignalThread(const BlockedSignals& signals, std::function<void(int)> handler);
  ~SignalThread();

 private:
  const int wake_number_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// SIGINT and SIGTERM end the process as usual, but for the first that comes while it is
// intercepted. Make it before any thread starts.
class Interrupts {
 public:
  // `reaction` is called on another thread, and not after the result is destroyed.
  [[nodiscard]] auto Intercept(std::function<void()> reaction) {
    React(std::move(reaction));
    return absl::Cleanup([this] { React(nullptr); });
  }

 private:
  void React(std::function<void()> reaction);
  void Handle(int number);

  std::mutex mutex_;
  std::function<void()> reaction_;
  BlockedSignals signals_{SIGINT, SIGTERM};
  SignalThread thread_{signals_, [this](int number) { Handle(number); }};
};

}  // namespace encke::cli
