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

// Blocks these signals for the rest of the process's life. Create it before any thread starts,
// since threads inherit the mask.
class BlockedSignals {
 public:
  BlockedSignals(std::initializer_list<int> numbers);

 private:
  friend class SignalThread;
  sigset_t set_{};
  int any_number_;
};

// Calls `handler` with each signal, including any that is already pending, until it is destroyed.
class SignalThread {
 public:
  SignalThread(const BlockedSignals& signals, std::function<void(int)> handler);
  ~SignalThread();

 private:
  const int wake_number_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// Lets a command handle the first SIGINT or SIGTERM during an Intercept. Any other ends the process
// as usual. Create it before any thread starts.
class Interrupts {
 public:
  // `handler` is called on another thread, and never after the returned guard is destroyed.
  [[nodiscard]] auto Intercept(std::function<void()> handler) {
    SetHandler(std::move(handler));
    return absl::Cleanup([this] { SetHandler(nullptr); });
  }

 private:
  void SetHandler(std::function<void()> handler);
  void Handle(int number);

  std::mutex mutex_;
  std::function<void()> handler_;
  BlockedSignals signals_{SIGINT, SIGTERM};
  SignalThread thread_{signals_, [this](int number) { Handle(number); }};
};

}  // namespace encke::cli
