#include "rpc/loop.h"

#include "rpc/reactor.h"

namespace encke::rpc {

Loop::Loop() : reactor_(std::make_unique<Reactor>()) {}

Loop::~Loop() = default;

void Loop::Run() { reactor_->Run(); }

void Loop::Stop() { reactor_->Stop(); }

void Loop::Post(std::function<void()> task) { reactor_->Post(std::move(task)); }

void Loop::AfterEachTurn(std::function<absl::Time()> hook) { reactor_->set_hook(std::move(hook)); }

Timer::Timer(Loop& loop, std::function<void()> callback)
    : reactor_(*loop.reactor_),
      callback_(std::make_shared<std::function<void()>>(std::move(callback))) {}

Timer::~Timer() { Set(absl::InfiniteFuture()); }

void Timer::Set(absl::Time when) {
  if (key_) reactor_.RemoveTimer(*key_);
  key_.reset();
  if (when != absl::InfiniteFuture()) key_ = reactor_.AddTimer(when, callback_);
}

}  // namespace encke::rpc
