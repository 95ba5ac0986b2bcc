// Drives non-blocking sockets from whichever thread is waiting for them. Handing each answer from a
// reader thread to its caller would take as long as the round trip itself. A background thread
// takes over only when no caller has come for a while.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "transport/engine/poller.h"

namespace encke::client {

// Except for `waker`, every method needs the owner's mutex held.
class EventPump {
 public:
  // Both are called with the mutex held, and only while no thread is polling.
  class Source {
   public:
    // Does all that can be done without blocking. Returns when it must be called again.
    virtual absl::Time Advance() = 0;
    virtual void Watch(transport::Poller& poller) = 0;

   protected:
    ~Source() = default;
  };

  EventPump(std::mutex& mutex, Source& source, transport::EventFd wake);

  // Has Advance called soon. The result is safe from any thread, and may outlive the pump.
  std::function<void()> waker() const {
    return [wake = wake_] { wake->Signal(); };
  }
  // Work has been queued that may wait a millisecond or two for more.
  void AdvanceSoon();
  void AdvanceNow();
  // Returns whether `ready` became true by the deadline. Only Advance or Stop may make it so.
  bool Await(std::unique_lock<std::mutex>& lock, absl::Time deadline,
             absl::FunctionRef<bool()> ready);
  // Ends every Await and the background thread. Call it before destruction.
  void Stop(std::unique_lock<std::mutex>& lock);

 private:
  void RunInBackground();
  void Advance();
  void Poll(std::unique_lock<std::mutex>& lock, absl::Time deadline);
  void WakePoller();

  std::mutex& mutex_;
  Source& source_;
  const std::shared_ptr<transport::EventFd> wake_;
  transport::Poller poller_;
  // When the source must next be advanced.
  absl::Time due_ = absl::InfinitePast();
  bool polling_ = false;
  bool woken_ = false;
  bool stopping_ = false;
  // The callers in Await. All but the one that polls wait on `advanced_`.
  size_t waiters_ = 0;
  std::condition_variable advanced_;
  absl::Time last_call_ = absl::InfinitePast();
  std::condition_variable nap_ended_;
  absl::Time napping_until_ = absl::InfinitePast();
  std::jthread thread_;
};

}  // namespace encke::client
