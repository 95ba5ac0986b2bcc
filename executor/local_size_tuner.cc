#include "executor/local_size_tuner.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace encke::executor {
namespace {

// Nobody asked for these trials, so they get a small share of the kernel's time, and are made only
// with launches so short that a slow one harms nothing.
constexpr double kTrialShare = 0.05;
constexpr double kLongestTriedSeconds = 0.1;
// Launches differ in their work too, so a challenger must beat the least of the recent times by a
// margin, several times in a row.
constexpr size_t kRecentLaunches = 8;
constexpr size_t kWinsNeeded = 3;
constexpr double kWinningRatio = 0.9;
// A larger group may overflow a CPU runtime's stack with its private arrays.
constexpr uint64_t kLargestTriedGroup = 256;
constexpr uint64_t kSmallestTriedGroup = 16;

uint64_t LargestDivisor(uint64_t number, uint64_t most) {
  uint64_t divisor = std::max<uint64_t>(most, 1);
  while (number % divisor != 0) --divisor;
  return divisor;
}

}  // namespace

LocalSizeTuner::LocalSizeTuner(std::vector<Sizes> candidates, double build_seconds)
    : build_seconds_(build_seconds), untried_(candidates.begin(), candidates.end()) {
  // In case a challenger won only because the work was shrinking.
  untried_.emplace_back();
}

std::vector<Sizes> LocalSizeTuner::CandidatesFor(const Sizes& global, uint64_t max_group_size,
                                                 uint64_t compute_units) {
  const uint64_t largest = std::min(max_group_size, kLargestTriedGroup);
  std::vector<Sizes> candidates;
  for (const uint64_t items : {largest, largest / 4, largest / 2}) {
    for (uint64_t width = items; width >= 4; width /= 4) {
      const uint64_t x = LargestDivisor(global[0], width);
      const Sizes local = {x, LargestDivisor(global[1], items / x), 1};
      const uint64_t groups = global[0] / local[0] * (global[1] / local[1]) * global[2];
      if (local[0] * local[1] >= kSmallestTriedGroup && groups >= 4 * compute_units &&
          groups <= INT32_MAX && std::ranges::count(candidates, local) == 0) {
        candidates.push_back(local);
      }
    }
  }
  return candidates;
}

LocalSizeTuner::Choice LocalSizeTuner::Next(bool may_try) {
  if (!untried_.empty() && untried_.front() == best_) untried_.pop_front();
  if (!may_try || trying_ || untried_.empty() || recent_.size() < kWinsNeeded) return best_;
  const double usual_seconds = std::ranges::max(recent_);
  const double cost_seconds = wins_.empty() ? build_seconds_ + usual_seconds : 0;
  if (usual_seconds > kLongestTriedSeconds || credit_seconds_ < cost_seconds) return best_;
  if (wins_.empty()) credit_seconds_ -= build_seconds_;
  trying_ = true;
  return untried_.front();
}

void LocalSizeTuner::Record(const Choice& used, double seconds) {
  credit_seconds_ += kTrialShare * seconds;
  if (used == best_) {
    recent_.push_back(seconds);
    if (recent_.size() > kRecentLaunches) recent_.pop_front();
  }
  if (!trying_ || used != untried_.front()) return;
  trying_ = false;
  const double to_beat = std::ranges::min(recent_);
  const bool won = seconds > 0 && seconds < kWinningRatio * to_beat;
  if (won) wins_.push_back(seconds);
  if (won && wins_.size() < kWinsNeeded) return;
  if (won) {
    gain_ = used ? gain_ * to_beat / std::ranges::min(wins_) : 1;
    best_ = used;
    recent_ = wins_;
  } else {
    credit_seconds_ -= std::max(seconds - to_beat, 0.0);
  }
  wins_.clear();
  untried_.pop_front();
}

std::string LocalSizeTuner::Describe() const {
  if (!best_) return "";
  return absl::StrFormat("%s, %.1f times as fast as the runtime's choice", FormatSizes(*best_),
                         gain_);
}

}  // namespace encke::executor
