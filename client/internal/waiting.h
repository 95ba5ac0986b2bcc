// Waits on a condition variable, with a deadline on the clock of encke::Now.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "absl/time/time.h"
#include "base/clock.h"

namespace encke::client {

// Returns whether `ready` became true by the deadline.
template <typename Predicate>
bool AwaitUntil(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                absl::Time deadline, Predicate ready) {
  while (!ready()) {
    const absl::Duration left = deadline - Now();
    if (left <= absl::ZeroDuration()) return false;
    changed.wait_for(lock, absl::ToChronoNanoseconds(std::min(left, absl::Hours(1))));
  }
  return true;
}

}  // namespace encke::client
