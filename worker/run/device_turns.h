// Who may use a device next: its job queue, or one of its contexts. Users take turns by the time
// that they have had, as in base/fair_share.h. Thread-safe.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "base/fair_share.h"

namespace encke::worker {

class DeviceTurns {
 public:
  struct Release {
    void operator()(DeviceTurns* turns) const { turns->End(); }
  };
  // Holds the device until it is destroyed.
  using Turn = std::unique_ptr<DeviceTurns, Release>;

  // Null if `stop` is requested first. The wait is bounded by the other turns' timeouts. The
  // worker's own work has an empty user, for whom nobody waits once it has ended.
  // `on_wanted` is called, on any thread and under a lock, when someone waits for this turn to end.
  Turn Acquire(const std::string& user, const std::stop_token& stop,
               std::function<void()> on_wanted = nullptr);
  // Null unless the device is free and uncontended.
  Turn TryAcquire(const std::string& user);
  // Whether anyone has had to wait lately, so that turns should be short.
  bool contended() const;

 private:
  void End();
  // When this waiter may go, if nothing changes meanwhile.
  absl::Time TimeOf(const std::string* waiter) const;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  FairShare shares_;
  // Their users, in the order of arrival.
  std::list<const std::string*> waiting_;
  bool held_ = false;
  std::function<void()> on_wanted_;
  // The user who has the device or had it last, and since when it has been held or free.
  std::string user_;
  absl::Time since_ = absl::InfinitePast();
  absl::Time last_contended_ = absl::InfinitePast();
};

}  // namespace encke::worker
