// The 90% prediction interval of a run time.
#pragma once

#include <span>

#include "predictors/size.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// All three values are logarithms of seconds.
struct Interval {
  // `widening` is Model.widening: the logarithm of a factor on the noise's standard deviation.
  static Interval Around(const LogTimeEstimate& estimate, double widening);

  // If the workload is among `points`, narrows the interval to near the times of those runs.
  // `offset` is the logarithm of how much slower this device is than the rest of its group.
  void LimitToRuns(std::span<const Point> points, const Size& size, double offset);

  double low;
  double centre;
  double high;
};

}  // namespace encke::predictors
