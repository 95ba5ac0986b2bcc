#include "predictors/shifts.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "predictors/statistics.h"

namespace encke::predictors {
namespace {

// A shift needs this many runs after it. Fewer are outliers, however well they agree.
constexpr size_t kLastingRuns = 4;
constexpr size_t kEarlierRuns = 3;
constexpr double kLeastShift = 0.1;
// In standard errors. The threshold is high because many splits of many models are tested.
constexpr double kSignificance = 4;
constexpr int kMaxShifts = 3;

struct Residual {
  uint64_t identity;
  double log_work;
  double value;
};
using Residuals = std::span<const Residual>;

// The split that leaves the least absolute deviation from the two sides' medians.
size_t LikeliestSplit(Residuals residuals) {
  const auto deviation = [](Residuals side) {
    std::vector<double> values(side.size());
    std::ranges::transform(side, values.begin(), &Residual::value);
    const double median = Median(values);
    double sum = 0;
    for (const double value : values) sum += std::min(std::abs(value - median), 1.0);
    return sum;
  };
  std::pair<double, size_t> best = {INFINITY, 0};
  for (size_t split = kEarlierRuns; split + kLastingRuns <= residuals.size(); ++split) {
    best = std::min(
        best, {deviation(residuals.first(split)) + deviation(residuals.subspan(split)), split});
  }
  return best.second;
}

// The median residual of the earlier runs of the same workload, or else of those nearest in work.
double EarlierResidual(const Residual& run, std::vector<Residual>& earlier) {
  const auto distance = [&](const Residual& other) {
    return other.identity == run.identity ? -1 : std::abs(other.log_work - run.log_work);
  };
  std::ranges::partial_sort(earlier, earlier.begin() + kEarlierRuns, {}, distance);
  std::vector<double> values;
  for (const Residual& other : std::span(earlier).first(kEarlierRuns)) {
    if (values.empty() || distance(other) < 0 || distance(earlier[0]) >= 0) {
      values.push_back(other.value);
    }
  }
  return Median(std::move(values));
}

// Later runs are compared only with earlier runs of similar size. Otherwise a sweep that outgrows a
// cache, or one awkward size that is run repeatedly, would look like a slower device.
std::optional<double> ShiftAt(Residuals residuals, size_t split) {
  std::vector<Residual> earlier(residuals.begin(), residuals.begin() + split);
  const auto [least, most] = std::ranges::minmax(earlier, {}, &Residual::log_work);
  std::vector<double> changes;
  std::set<uint64_t> workloads;
  bool repeated = false;
  for (const Residual& run : residuals.subspan(split)) {
    if (run.log_work < least.log_work || run.log_work > most.log_work) continue;
    changes.push_back(run.value - EarlierResidual(run, earlier));
    workloads.insert(run.identity);
    repeated |= earlier[0].identity == run.identity;
  }
  if (changes.size() < kLastingRuns || (workloads.size() < 3 && !repeated)) return std::nullopt;
  std::vector<double> steps;
  for (size_t i = 1; i < residuals.size(); ++i) {
    if (i != split) steps.push_back(residuals[i].value - residuals[i - 1].value);
  }
  const double shift = Median(changes);
  const double error =
      DeviationOfPairs(std::move(steps)) * std::sqrt(1.0 / changes.size() + 1.0 / earlier.size());
  const size_t agreeing =
      std::ranges::count_if(changes, [&](double change) { return change / shift > 0.5; });
  if (std::abs(shift) < std::max(kLeastShift, kSignificance * error) ||
      agreeing < std::max(kLastingRuns, changes.size() * 3 / 4)) {
    return std::nullopt;
  }
  return shift;
}

}  // namespace

bool RemoveShifts(const ScalingModel& scaling, std::vector<Point>& points) {
  if (points.size() < kEarlierRuns + kLastingRuns) return false;
  for (int found = 0; found < kMaxShifts; ++found) {
    const LinearFit line = LinearFit::Fit(scaling, points);
    std::vector<Residual> residuals;
    for (const Point& point : points) {
      const double log_work = scaling.LogWork(point.size);
      residuals.push_back(
          {point.size.identity, log_work, point.log_seconds - line.LogSeconds(log_work)});
    }
    const size_t split = LikeliestSplit(residuals);
    const std::optional<double> shift = ShiftAt(residuals, split);
    if (!shift) return found > 0;
    for (size_t i = 0; i < split; ++i) points[i].log_seconds += *shift;
  }
  return true;
}

}  // namespace encke::predictors
