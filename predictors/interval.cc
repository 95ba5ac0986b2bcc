#include "predictors/interval.h"

#include <algorithm>
#include <cmath>

namespace encke::predictors {
namespace {

// Widening alone takes an interval no further than this factor from its centre.
constexpr double kMostWidenedFactor = 10;
// The next run is expected within this factor of the fastest and the slowest so far.
constexpr double kBeyondRunsFactor = 3;

}  // namespace

// Runs outside their intervals show that there is more noise than the fit found. They say nothing
// about the error of extrapolating to a new size, so only the noise is widened.
Interval Interval::Around(const LogTimeEstimate& estimate, double widening) {
  const double most =
      std::max(estimate.noise, Square(std::log(kMostWidenedFactor) / kNinetyPercent));
  const double noise = std::min(estimate.noise * std::exp(2 * widening), most);
  const double margin = kNinetyPercent * std::sqrt(estimate.variance + noise);
  return {estimate.log_seconds - margin, estimate.log_seconds, estimate.log_seconds + margin};
}

void Interval::LimitToRuns(std::span<const Point> points, const Size& size, double offset) {
  const double margin = std::log(kBeyondRunsFactor);
  if (high - centre <= margin) return;
  double fastest = INFINITY, slowest = -INFINITY;
  for (const Point& point : points) {
    if (point.size.identity != size.identity) continue;
    fastest = std::min(fastest, point.log_seconds + offset);
    slowest = std::max(slowest, point.log_seconds + offset);
  }
  if (fastest > slowest) return;
  low = std::max(low, std::min(fastest, centre) - margin);
  high = std::min(high, std::max(slowest, centre) + margin);
}

}  // namespace encke::predictors
