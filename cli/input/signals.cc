#include "cli/input/signals.h"

#include <pthread.h>

namespace encke::cli {

BlockedSignals::BlockedSignals(std::initializer_list<int> numbers) : any_number_(*numbers.begin()) {
  sigemptyset(&set_);
  for (const int number : numbers) sigaddset(&set_, number);
  pthread_sigmask(SIG_BLOCK, &set_, nullptr);
}

SignalThread::SignalThread(const BlockedSignals& signals, std::function<void(int)> handler)
    : wake_number_(signals.any_number_),
      thread_([this, set = signals.set_, handler = std::move(handler)] {
        int number = 0;
        while (sigwait(&set, &number) == 0 && !stopping_) handler(number);
      }) {}

SignalThread::~SignalThread() {
  stopping_ = true;
  pthread_kill(thread_.native_handle(), wake_number_);
  thread_.join();
}

void Interrupts::SetHandler(std::function<void()> handler) {
  const std::lock_guard lock(mutex_);
  handler_ = std::move(handler);
}

void Interrupts::Handle(int number) {
  const std::lock_guard lock(mutex_);
  if (handler_) return std::exchange(handler_, nullptr)();
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, number);
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
}

}  // namespace encke::cli
