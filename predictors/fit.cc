#include "predictors/fit.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "predictors/record.h"
#include "predictors/scaling_search.h"
#include "predictors/shifts.h"

namespace encke::predictors {
namespace {

// A device gets an offset if its latest runs are off the curve by this much, and beyond chance.
constexpr size_t kOffsetRuns = 8;
constexpr double kLeastOffset = 0.1;
constexpr size_t kProvisionalWorkloads = 8;

std::vector<Point> PointsOf(const v1::Model& model, size_t latest = SIZE_MAX) {
  const size_t count = std::min<size_t>(model.sample_size(), latest);
  std::vector<Point> points;
  points.reserve(count);
  for (auto run = model.sample().end() - count; run != model.sample().end(); ++run) {
    points.push_back({Size::Of(run->workload()), LikelyLogSeconds(model, *run)});
  }
  return points;
}

// Returns 0 unless the points are significantly off the curve.
double OffsetFrom(const Curve& curve, std::span<const Point> points) {
  std::vector<double> misses;
  double variance = 0;
  for (auto point = points.rbegin(); point != points.rend(); ++point) {
    const LogTimeEstimate belief = curve.At(point->size);
    if (belief.doubt > kWitnessDoubt) continue;
    misses.push_back(point->log_seconds - belief.log_seconds);
    variance += belief.doubt + belief.scatter / kOffsetRuns;
    if (misses.size() == kOffsetRuns) break;
  }
  if (misses.size() < 3) return 0;
  const double offset = Median(misses);
  const double least = std::max(kLeastOffset, 3 * std::sqrt(variance / misses.size()));
  const size_t agreeing = std::ranges::count_if(
      misses, [&](double miss) { return std::abs(miss) > least && miss * offset > 0; });
  return 4 * agreeing >= 3 * misses.size() ? offset : 0;
}

ScalingModel SeekLaw(const FitInput& input) {
  std::vector<std::vector<Point>> devices;
  for (const FitInput::Family& family : input.families) {
    for (const ModelPtr& model : family.pooled) devices.push_back(PointsOf(*model));
  }
  const ScalingModel scaling = ChooseScalingModel(devices);
  bool shifted = false;
  for (std::vector<Point>& points : devices) shifted |= RemoveShifts(scaling, points);
  return shifted ? ChooseScalingModel(devices) : scaling;
}

FamilyFit FitFamily(const ScalingModel& scaling, const FitInput::Family& family) {
  const ModelPtr& first = family.pooled[0];
  FamilyFit fit{.points = PointsOf(*first)};
  RemoveShifts(scaling, fit.points);
  fit.curve = Curve::Fit(scaling, fit.points, family.floor_seconds);
  // An imported model's widening is 0, since no prediction has ever adjusted it.
  const auto steered = std::ranges::find_if(family.pooled, &v1::Model::widening);
  fit.widening = steered == family.pooled.end() ? 0 : (*steered)->widening();
  if (family.pooled.size() == 1) return fit;

  // The device with most runs sets the level, and the others are compared with it.
  if (family.fit) fit.offsets = family.fit->offsets;
  fit.offsets.erase(first->device());
  for (const ModelPtr& model : family.compared) {
    fit.offsets.erase(model->device());
    if (model == first) continue;
    const double offset = OffsetFrom(fit.curve, PointsOf(*model, 2 * kOffsetRuns));
    if (offset != 0) fit.offsets[model->device()] = offset;
  }
  for (const ModelPtr& model : std::span(family.pooled).subspan(1)) {
    std::vector<Point> points = PointsOf(*model);
    RemoveShifts(scaling, points);
    const double offset = fit.OffsetOf(model->device());
    for (Point& point : points) point.log_seconds -= offset;
    fit.points.insert(fit.points.begin(), points.begin(), points.end());
  }
  fit.curve = Curve::Fit(scaling, fit.points, family.floor_seconds);
  return fit;
}

}  // namespace

FitResult Fit(const FitInput& input) {
  FitResult result{.scaling = input.search ? SeekLaw(input) : input.scaling,
                   .hyperparameters = input.hyperparameters};
  std::vector<ResidualModel::Source> sources;
  for (const FitInput::Family& family : input.families) {
    std::shared_ptr<const FamilyFit> fit = family.fit;
    if (family.stale || result.scaling != input.scaling) {
      fit = std::make_shared<FamilyFit>(FitFamily(result.scaling, family));
    }
    sources.push_back({&fit->curve, fit->points});
    result.families.emplace_back(family.hardware, std::move(fit));
  }
  result.residuals = ResidualModel::Fit(result.scaling, sources, result.hyperparameters);
  return result;
}

FamilyFit FitProvisionally(const ScalingModel& scaling, const v1::Model& model,
                           double floor_seconds) {
  FamilyFit fit{.points = PointsOf(model), .widening = model.widening()};
  std::set<std::pair<double, uint64_t>> by_work;
  for (const Point& point : fit.points) {
    by_work.emplace(scaling.LogWork(point.size), point.size.identity);
  }
  const size_t count = std::min(by_work.size(), kProvisionalWorkloads);
  std::set<uint64_t> kept = {by_work.begin()->second};
  for (size_t i = 1; i < count; ++i) {
    kept.insert(std::next(by_work.begin(), i * (by_work.size() - 1) / (count - 1))->second);
  }
  std::erase_if(fit.points,
                [&](const Point& point) { return !kept.contains(point.size.identity); });
  fit.curve = Curve::Fit(scaling, fit.points, floor_seconds);
  return fit;
}

}  // namespace encke::predictors
