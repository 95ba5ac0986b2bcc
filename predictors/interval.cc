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
Interval Interval::Around(const LogTimeEstimate& belief, double widening) {
  const double most =
      std::max(belief.scatter, Square(std::log(kMostWidenedFactor) / kNinetyPercent));
  const double scatter = std::min(belief.scatter * std::exp(2 * widening), most);
  const double reach = kNinetyPercent * std::sqrt(belief.doubt + scatter);
  return {belief.log_seconds - reach, belief.log_seconds, belief.log_seconds + reach};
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
