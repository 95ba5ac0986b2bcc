// Whose turn it is, by the device time that each user has had: start-time fair queueing.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace encke {

// Unused time is not saved up, and time that nobody else wanted does not count against a user. So a
// new user goes next, and from then on takes turns.
class FairShare {
 public:
  // The lowest goes first. The second number breaks ties in favour of the user who has had less.
  using VirtualTime = std::pair<double, double>;

  VirtualTime VirtualTimeOf(const std::string& user) const {
    const auto found = used_seconds_.find(user);
    const double used = found == used_seconds_.end() ? 0 : found->second;
    return {std::max(used, clock_seconds_), used};
  }

  // Call when one of the user's jobs is assigned, with its predicted time on the device.
  void Charge(const std::string& user, double seconds) {
    double& used = used_seconds_[user];
    clock_seconds_ = std::max(clock_seconds_, used);
    used = clock_seconds_ + seconds;
  }
  // Call when the job leaves its device, with its actual time less its predicted time.
  void Correct(const std::string& user, double seconds) { used_seconds_[user] += seconds; }

 private:
  absl::flat_hash_map<std::string, double> used_seconds_;
  // The virtual time at which the most recently served user started.
  double clock_seconds_ = 0;
};

}  // namespace encke
