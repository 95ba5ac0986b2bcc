// Small statistical helpers that the run-time models share.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace encke::predictors {

// 90% of a normal distribution lies within this many standard deviations of its mean.
inline constexpr double kNinetyPercent = 1.645;

inline double Square(double value) { return value * value; }

// The lower median, since interference only makes runs slower. `values` must not be empty.
inline double Median(std::vector<double> values) {
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// A robust estimate of the standard deviation of values, from differences between pairs of them.
inline double DeviationOfPairs(std::vector<double> differences) {
  for (double& difference : differences) difference = std::abs(difference);
  return Median(std::move(differences)) / (0.6745 * std::sqrt(2.0));
}

// A normal distribution for the logarithm of a run time.
struct LogTimeEstimate {
  double log_seconds = 0;
  // The variance of the estimate itself, which more runs would reduce.
  double variance = 0;
  // The variance between runs, which more runs would not reduce.
  double noise = 0;
};

}  // namespace encke::predictors
