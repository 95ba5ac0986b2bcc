// The range of times that should hold nine runs in ten.
#pragma once

#include <span>

#include "predictors/size.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// Logarithms of seconds.
struct Interval {
  // `widening` is a model's, which its hits and misses have steered.
  static Interval Around(const LogTimeEstimate& belief, double widening);

  // If the workload is among `points`, cuts the interval down to near what those runs took.
  // `offset` is the logarithm of how much slower this device is than the one that they describe.
  void LimitToRuns(std::span<const Point> points, const Size& size, double offset);

  double low;
  double centre;
  double high;
};

}  // namespace encke::predictors
