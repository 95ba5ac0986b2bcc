// Estimates the time of an empty launch on one kind of hardware: from its calibration if it has
// one, or else from the shortest runs of all its kernels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>

namespace encke::predictors {

class LaunchOverhead {
 public:
  void NoteEmptyLaunch(double seconds) { measured_ = std::min(measured_, seconds); }

  void NoteRun(uint64_t workload, double seconds) {
    if (shortest_.size() == kWorkloads && seconds >= Longest()->second) return;
    double& known = shortest_.try_emplace(workload, seconds).first->second;
    known = std::min(known, seconds);
    if (shortest_.size() > kWorkloads) shortest_.erase(Longest());
  }

  double seconds() const {
    if (std::isfinite(measured_) || shortest_.empty()) return std::min(measured_, kLongestSeconds);
    const double least = std::ranges::min_element(shortest_, {}, &Runs::value_type::second)->second;
    // If several different workloads take equally long, their time is almost all overhead.
    const bool flat = shortest_.size() == kWorkloads && Longest()->second < kFlat * least;
    const double guess = flat ? least : std::sqrt(least * std::min(least, kUsualSeconds)) / 2;
    return std::min(guess, kLongestSeconds);
  }

 private:
  using Runs = std::map<uint64_t, double>;
  static constexpr size_t kWorkloads = 3;
  static constexpr double kFlat = 1.2;
  static constexpr double kUsualSeconds = 10e-6;
  static constexpr double kLongestSeconds = 1e-3;

  Runs::const_iterator Longest() const {
    return std::ranges::max_element(shortest_, {}, &Runs::value_type::second);
  }

  double measured_ = INFINITY;
  Runs shortest_;
};

}  // namespace encke::predictors
