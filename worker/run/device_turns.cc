#include "worker/run/device_turns.h"

#include <algorithm>

#include "base/clock.h"

namespace encke::worker {
namespace {

// A user who is owed time keeps a free device this long. Otherwise two users would simply
// alternate, since each is between two turns whenever the other's begins, and longer launches would
// win.
constexpr absl::Duration kLinger = absl::Milliseconds(1);
constexpr absl::Duration kContendedFor = absl::Seconds(1);

}  // namespace

absl::Time DeviceTurns::TimeOf(const std::string* waiter) const {
  const auto virtual_time = [this](const std::string* user) {
    return shares_.VirtualTimeOf(*user);
  };
  if (held_ || *std::ranges::min_element(waiting_, {}, virtual_time) != waiter) {
    return absl::InfiniteFuture();
  }
  const bool is_owed = !user_.empty() && virtual_time(&user_) < virtual_time(waiter);
  return is_owed ? since_ + kLinger : absl::InfinitePast();
}

DeviceTurns::Turn DeviceTurns::Acquire(const std::string& user, const std::stop_token& stop,
                                       std::function<void()> on_wanted) {
  std::unique_lock lock(mutex_);
  const auto entry = waiting_.insert(waiting_.end(), &user);
  if (on_wanted_) on_wanted_();
  absl::Time now = Now();
  for (absl::Time at = TimeOf(&user); now < at && !stop.stop_requested(); at = TimeOf(&user)) {
    changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(std::min(at - now, absl::Hours(1))),
                      [&] { return TimeOf(&user) != at; });
    last_contended_ = now = Now();
  }
  waiting_.erase(entry);
  if (stop.stop_requested()) {
    changed_.notify_all();
    return nullptr;
  }
  // Lingering counts as use, or a user with tiny launches could keep the device idle.
  if (!waiting_.empty() || last_contended_ == now) {
    shares_.Correct(user_, absl::ToDoubleSeconds(std::min(now - since_, kLinger)));
  }
  shares_.Charge(user, 0);
  held_ = true;
  on_wanted_ = std::move(on_wanted);
  if (on_wanted_ && !waiting_.empty()) on_wanted_();
  user_ = user;
  since_ = now;
  return Turn(this);
}

DeviceTurns::Turn DeviceTurns::TryAcquire(const std::string& user) {
  if (contended()) return nullptr;
  const std::lock_guard lock(mutex_);
  if (held_ || !waiting_.empty()) return nullptr;
  shares_.Charge(user, 0);
  held_ = true;
  user_ = user;
  since_ = Now();
  return Turn(this);
}

void DeviceTurns::End() {
  const std::lock_guard lock(mutex_);
  const absl::Time began = std::exchange(since_, Now());
  shares_.Correct(user_, absl::ToDoubleSeconds(since_ - began));
  held_ = false;
  on_wanted_ = nullptr;
  if (!waiting_.empty()) changed_.notify_all();
}

bool DeviceTurns::contended() const {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty() || Now() - last_contended_ < kContendedFor;
}

}  // namespace encke::worker
