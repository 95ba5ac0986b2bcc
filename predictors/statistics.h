#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace encke::predictors {

// Nine values of a normal distribution in ten are within this many deviations.
inline constexpr double kNinetyPercent = 1.645;

inline double Square(double value) { return value * value; }

// The lower one, since a disturbance makes a run slower. There must be a value.
inline double Median(std::vector<double> values) {
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// The standard deviation that these differences between pairs of values imply, outliers aside.
inline double DeviationOfPairs(std::vector<double> differences) {
  for (double& difference : differences) difference = std::abs(difference);
  return Median(std::move(differences)) / (0.6745 * std::sqrt(2.0));
}

// The logarithm of a time, and its variance.
struct LogTimeEstimate {
  double log_seconds = 0;
  // What more runs would remove.
  double doubt = 0;
  // What they would not.
  double scatter = 0;
};

}  // namespace encke::predictors
