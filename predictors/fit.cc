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
  std::vector<double> errors;
  double variance = 0;
  for (auto point = points.rbegin(); point != points.rend(); ++point) {
    const LogTimeEstimate estimate = curve.At(point->size);
    if (estimate.variance > kMaxReferenceVariance) continue;
    errors.push_back(point->log_seconds - estimate.log_seconds);
    variance += estimate.variance + estimate.noise / kOffsetRuns;
    if (errors.size() == kOffsetRuns) break;
  }
  if (errors.size() < 3) return 0;
  const double offset = Median(errors);
  const double least = std::max(kLeastOffset, 3 * std::sqrt(variance / errors.size()));
  const size_t agreeing = std::ranges::count_if(
      errors, [&](double error) { return std::abs(error) > least && error * offset > 0; });
  return 4 * agreeing >= 3 * errors.size() ? offset : 0;
}

ScalingModel SearchScalingModel(const FitInput& input) {
  std::vector<std::vector<Point>> devices;
  for (const FitInput::Group& group : input.groups) {
    for (const ModelPtr& model : group.pooled) devices.push_back(PointsOf(*model));
  }
  const ScalingModel scaling = ChooseScalingModel(devices);
  bool shifted = false;
  for (std::vector<Point>& points : devices) shifted |= RemoveShifts(scaling, points);
  return shifted ? ChooseScalingModel(devices) : scaling;
}

GroupFit FitGroup(const ScalingModel& scaling, const FitInput::Group& group) {
  const ModelPtr& first = group.pooled[0];
  GroupFit fit{.points = PointsOf(*first)};
  RemoveShifts(scaling, fit.points);
  fit.curve = Curve::Fit(scaling, fit.points, group.overhead_seconds);
  // An imported model's widening is 0, since no prediction has ever adjusted it.
  const auto adapted = std::ranges::find_if(group.pooled, &v1::Model::widening);
  fit.widening = adapted == group.pooled.end() ? 0 : (*adapted)->widening();
  if (group.pooled.size() == 1) return fit;

  // The device with most runs sets the level, and the others are compared with it.
  if (group.fit) fit.offsets = group.fit->offsets;
  fit.offsets.erase(first->device());
  for (const ModelPtr& model : group.compared) {
    fit.offsets.erase(model->device());
    if (model == first) continue;
    const double offset = OffsetFrom(fit.curve, PointsOf(*model, 2 * kOffsetRuns));
    if (offset != 0) fit.offsets[model->device()] = offset;
  }
  for (const ModelPtr& model : std::span(group.pooled).subspan(1)) {
    std::vector<Point> points = PointsOf(*model);
    RemoveShifts(scaling, points);
    const double offset = fit.OffsetOf(model->device());
    for (Point& point : points) point.log_seconds -= offset;
    fit.points.insert(fit.points.begin(), points.begin(), points.end());
  }
  fit.curve = Curve::Fit(scaling, fit.points, group.overhead_seconds);
  return fit;
}

}  // namespace

FitResult Fit(const FitInput& input) {
  FitResult result{.scaling = input.search ? SearchScalingModel(input) : input.scaling,
                   .hyperparameters = input.hyperparameters};
  std::vector<ResidualModel::Group> curves;
  for (const FitInput::Group& group : input.groups) {
    std::shared_ptr<const GroupFit> fit = group.fit;
    if (group.stale || result.scaling != input.scaling) {
      fit = std::make_shared<GroupFit>(FitGroup(result.scaling, group));
    }
    curves.push_back({&fit->curve, fit->points});
    result.groups.emplace_back(group.hardware, std::move(fit));
  }
  result.residuals = ResidualModel::Fit(result.scaling, curves, result.hyperparameters);
  return result;
}

GroupFit FitProvisionally(const ScalingModel& scaling, const v1::Model& model,
                          double overhead_seconds) {
  GroupFit fit{.points = PointsOf(model), .widening = model.widening()};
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
  fit.curve = Curve::Fit(scaling, fit.points, overhead_seconds);
  return fit;
}

}  // namespace encke::predictors
