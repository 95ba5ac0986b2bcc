#include "client/internal/contexts/event_pump.h"

#include "base/clock.h"
#include "base/thread_pool.h"
#include "client/internal/waiting.h"

namespace encke::client {
namespace {

// While callers keep coming, the background thread looks in this often.
constexpr absl::Duration kTick = absl::Milliseconds(2);

}  // namespace

EventPump::EventPump(std::mutex& mutex, Source& source, transport::EventFd wake)
    : mutex_(mutex),
      source_(source),
      wake_(std::make_shared<transport::EventFd>(std::move(wake))),
      thread_(StartThreadWithoutSignals([this] { RunInBackground(); })) {}

void EventPump::WakePoller() {
  if (!std::exchange(woken_, true)) wake_->Signal();
}

void EventPump::AdvanceSoon() {
  last_call_ = Now();
  if (polling_) {
    WakePoller();
  } else if (napping_until_ > last_call_ + 2 * kTick) {
    napping_until_ = last_call_;
    nap_ended_.notify_one();
  }
}

void EventPump::AdvanceNow() {
  if (!polling_ && !stopping_) Advance();
  AdvanceSoon();
}

void EventPump::Advance() {
  due_ = source_.Advance();
  if (waiters_ > 0) advanced_.notify_all();
}

void EventPump::Poll(std::unique_lock<std::mutex>& lock, absl::Time deadline) {
  source_.Watch(poller_);
  wake_->Watch(poller_);
  polling_ = true;
  lock.unlock();
  poller_.Wait(std::min(deadline, After(absl::Hours(1))));
  lock.lock();
  wake_->Consume();
  polling_ = woken_ = false;
}

bool EventPump::Await(std::unique_lock<std::mutex>& lock, absl::Time deadline,
                      absl::FunctionRef<bool()> ready) {
  if (ready()) return true;
  ++waiters_;
  AdvanceNow();
  while (!ready() && !stopping_ && Now() < deadline) {
    if (polling_) {
      advanced_.wait_for(lock,
                         absl::ToChronoNanoseconds(std::min(deadline - Now(), absl::Hours(1))));
      continue;
    }
    Poll(lock, std::min(deadline, due_));
    if (!stopping_) Advance();
  }
  --waiters_;
  // Another waiter may have to take over the polling.
  if (waiters_ > 0 || stopping_) advanced_.notify_all();
  if (!polling_) AdvanceSoon();
  return ready();
}

void EventPump::RunInBackground() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const absl::Duration quiet = Now() - last_call_;
    if (waiters_ == 0 && quiet >= kTick) {
      Poll(lock, due_);
    } else {
      // During a long wait the naps grow. The caller that leaves ends the last one.
      napping_until_ = After(std::clamp(quiet, kTick, absl::Seconds(10)));
      nap_ended_.wait_for(lock, absl::ToChronoNanoseconds(napping_until_ - Now()));
      napping_until_ = absl::InfinitePast();
    }
    if (!polling_ && !stopping_) Advance();
  }
}

void EventPump::Stop(std::unique_lock<std::mutex>& lock) {
  if (std::exchange(stopping_, true)) return;
  wake_->Signal();
  nap_ended_.notify_one();
  advanced_.notify_all();
  advanced_.wait(lock, [this] { return waiters_ == 0; });
  lock.unlock();
  thread_.join();
  lock.lock();
}

}  // namespace encke::client
