// Whose turn it is, by the device time that each user has had: start-time fair queueing.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace encke::broker {

// Time that a user leaves unused is not saved up, and time that nobody else wanted is not held
// against anyone. So a newcomer goes next, and from then on takes turns.
class FairShare {
 public:
  // The lowest goes first. The second number settles ties for those who have had less.
  using VirtualTime = std::pair<double, double>;

  VirtualTime VirtualTimeOf(const std::string& user) const {
    const auto found = used_seconds_.find(user);
    const double used = found == used_seconds_.end() ? 0 : found->second;
    return {std::max(used, clock_seconds_), used};
  }

  // A device has been given one of the user's jobs, which is predicted to hold it this long.
  void Charge(const std::string& user, double seconds) {
    double& used = used_seconds_[user];
    clock_seconds_ = std::max(clock_seconds_, used);
    used = clock_seconds_ + seconds;
  }
  // The job has held it this much longer, or shorter.
  void Correct(const std::string& user, double seconds) { used_seconds_[user] += seconds; }

 private:
  absl::flat_hash_map<std::string, double> used_seconds_;
  // Where the latest user to be served stood.
  double clock_seconds_ = 0;
};

}  // namespace encke::broker
