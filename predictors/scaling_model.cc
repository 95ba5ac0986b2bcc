#include "predictors/scaling_model.h"

#include <algorithm>
#include <cmath>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "predictors/statistics.h"

namespace encke::predictors {
namespace {

// Errors follow Student's t with this many degrees of freedom, so a third may be outliers.
constexpr double kTailFreedom = 2;
// A lower bound on the errors' standard deviation, so that no fit counts as exact.
constexpr double kLeastDeviation = 0.02;
constexpr double kPoorFit = 0.1;
constexpr double kBreakpoint = 1.3;
constexpr int kReweightings = 6;

struct Observation {
  double work;
  double seconds;
  double weight;
  double error = 0;
};
using Observations = absl::InlinedVector<Observation, 64>;

// Weighted least squares, with neither term negative.
void SolveLinear(const Observations& observations, LinearFit& line) {
  double total = 0, work = 0, seconds = 0, work_work = 0, work_seconds = 0;
  for (const Observation& one : observations) {
    total += one.weight;
    work += one.weight * one.work;
    seconds += one.weight * one.seconds;
    work_work += one.weight * one.work * one.work;
    work_seconds += one.weight * one.work * one.seconds;
  }
  const double determinant = total * work_work - work * work;
  const bool sloped = determinant > 1e-9 * total * work_work;
  line.rate = sloped ? std::max(0.0, (total * work_seconds - work * seconds) / determinant) : 0;
  line.overhead = (seconds - line.rate * work) / total;
  if (line.overhead > 0) return;
  line.overhead = 0;
  line.rate = work_seconds / work_work;
}

// Runs below the breakpoint give the overhead, and runs above it give the rate. The first round
// puts the breakpoint just above the shortest run.
void SolveHinge(const Observations& observations, LinearFit& line) {
  const bool first = line.overhead == 0;
  const auto counted = [](const Observation& one) {
    return one.weight > 0 ? one.seconds : INFINITY;
  };
  if (first) line.overhead = std::ranges::min(observations, {}, counted).seconds;
  double total = 0, seconds = 0, work_work = 0, work_seconds = 0;
  for (const Observation& one : observations) {
    if (first ? one.seconds < kBreakpoint * line.overhead : line.rate * one.work < line.overhead) {
      total += one.weight;
      seconds += one.weight * one.seconds;
    } else {
      work_work += one.weight * one.work * one.work;
      work_seconds += one.weight * one.work * one.seconds;
    }
  }
  if (total > 0) line.overhead = seconds / total;
  if (work_work > 0) line.rate = work_seconds / work_work;
}

LinearFit FitRobustly(Observations observations, LinearFit line) {
  const double freedom = std::max(1.0, static_cast<double>(observations.size()) - 2);
  double& variance = line.variance = 0.1;
  for (int round = 0; round < kReweightings; ++round) {
    (line.hinge ? SolveHinge : SolveLinear)(observations, line);
    double squares = 0;
    for (Observation& one : observations) {
      // This relative error is close to the logarithm of the ratio, and cheaper to compute.
      const double fitted = line.Seconds(one.work);
      const double scale = 2 / (one.seconds + fitted);
      one.error = (one.seconds - fitted) * scale;
      const double weight = (kTailFreedom + 1) / (kTailFreedom + Square(one.error) / variance);
      squares += weight * Square(one.error);
      one.weight = weight * Square(scale);
    }
    variance = squares / static_cast<double>(observations.size()) + Square(kLeastDeviation) / 2;
  }
  line.loss = freedom / 2 * std::log(variance);
  for (const Observation& one : observations) {
    line.loss += (kTailFreedom + 1) / 2 * std::log1p(Square(one.error) / variance / kTailFreedom);
  }
  return line;
}

}  // namespace

ScalingModel ScalingModel::Default(bool counted) {
  ScalingModel scaling;
  scaling.exponents[counted ? kOperations : kWorkItems] = 1;
  return scaling;
}

double ScalingModel::LogWork(const Size& size) const {
  double sum = 0;
  for (int i = 0; i < kFeatures; ++i) sum += exponents[i] * size.logs[i];
  if (addend > 0)
    sum += exponents[addend_to] * std::log1p(addend * std::exp(-size.logs[addend_to]));
  return sum;
}

std::string ScalingModel::ToString() const {
  std::vector<std::string> factors;
  for (int i = 0; i < kFeatures; ++i) {
    if (exponents[i] == 0) continue;
    const bool sum = addend > 0 && i == addend_to;
    const std::string name =
        sum ? absl::StrFormat("(%s + %.3g)", FeatureName(i), addend) : FeatureName(i);
    factors.push_back(name + (exponents[i] == 1 ? "" : absl::StrCat("^", exponents[i])));
  }
  return factors.empty() ? "constant" : absl::StrJoin(factors, " * ");
}

bool AllCounted(std::span<const Point> points) {
  return std::ranges::all_of(points, [](const Point& point) { return point.size.counted; });
}

LinearFit LinearFit::Fit(const ScalingModel& scaling, std::span<const Point> points) {
  LinearFit line{.hinge = scaling.hinge, .log_origin = -INFINITY};
  Observations observations;
  for (const Point& point : points) {
    const double seconds = std::exp(point.log_seconds);
    observations.push_back({scaling.LogWork(point.size), seconds, 1 / Square(seconds)});
    line.log_origin = std::max(line.log_origin, observations.back().work);
  }
  for (Observation& one : observations) {
    one.work = std::exp(std::max(one.work - line.log_origin, -100.0));
  }
  const LinearFit first = FitRobustly(observations, line);
  if (observations.size() < 4 || first.variance < Square(kPoorFit)) return first;
  // The first weights favour short runs, so one that is far too fast can dominate. Try without it.
  const auto rate = [](const Observation& one) { return one.seconds / one.work; };
  std::ranges::min_element(observations, {}, rate)->weight = 0;
  return std::ranges::min(first, FitRobustly(observations, line), {}, &LinearFit::loss);
}

double LinearFit::LogSeconds(double log_work) const {
  return std::log(Seconds(std::exp(std::clamp(log_work - log_origin, -100.0, 100.0))));
}

}  // namespace encke::predictors
