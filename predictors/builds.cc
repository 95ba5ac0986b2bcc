#include "predictors/builds.h"

#include <algorithm>
#include <cmath>

namespace encke::predictors {
namespace {

constexpr int kRememberedShapes = 128;
// Only imported models lack a build time, so checking a few of a group's models is enough.
constexpr int kCheckedModels = 8;
constexpr double kNewestWeight = 0.3;
// A new launch shape that costs less than this is not reported as a change.
constexpr double kNegligibleSeconds = 1e-3;

double Smoothed(double mean, double seconds) {
  return mean == 0 ? seconds : std::lerp(mean, seconds, kNewestWeight);
}

// Uses an identical device's build time, or else this device's usual build time, scaled by how much
// longer than usual the kernel took to build on other hardware.
double FirstBuild(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec) {
  const double usual = models.UsualBuildSeconds(spec);
  const KernelModel* known = models.Find(kernel);
  if (known == nullptr) return usual;
  double sum = 0, count = 0;
  for (const auto& [hardware, group] : known->groups()) {
    const auto end = std::ranges::next(group.models.begin(), kCheckedModels, group.models.end());
    const auto built = std::find_if(
        group.models.begin(), end, [](const auto& one) { return one.second->build_seconds() > 0; });
    if (built == end) continue;
    const double seconds = built->second->build_seconds();
    if (hardware->hardware == spec.hardware) return seconds;
    sum += std::log(seconds / std::max(models.UsualBuildSeconds(*hardware), kNegligibleSeconds));
    ++count;
  }
  return count == 0 ? usual : usual * std::exp(sum / count);
}

}  // namespace

bool RecordPreparation(v1::Model& model, const v1::Workload& workload, Preparation preparation) {
  auto& shapes = *model.mutable_shapes();
  if (preparation.cold) shapes.Clear();
  const uint32_t shape = ShapeOf(workload);
  const bool new_shape = std::ranges::find(shapes, shape) == shapes.end();
  if (new_shape && shapes.size() == kRememberedShapes) shapes.erase(shapes.begin());
  if (new_shape) shapes.Add(shape);
  model.set_built(true);

  if (preparation.cold && model.build_seconds() == 0) {
    model.set_build_seconds(preparation.seconds);
  } else if (preparation.cold) {
    model.set_reload_seconds(Smoothed(model.reload_seconds(), preparation.seconds));
  } else if (preparation.reconfigured) {
    model.set_reconfigure_seconds(Smoothed(model.reconfigure_seconds(), preparation.seconds));
  } else if (new_shape) {
    model.set_shape_build_seconds(Smoothed(model.shape_build_seconds(), preparation.seconds));
  }
  return preparation.cold || (new_shape && model.shape_build_seconds() > kNegligibleSeconds);
}

Setup PredictSetup(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec,
                   uint32_t shape, bool new_user) {
  Setup setup{.reconfigure = spec.rates.reconfigure_seconds()};
  const v1::Model* model = models.Find(kernel, spec);
  if (model != nullptr && model->has_reconfigure_seconds()) {
    setup.reconfigure = model->reconfigure_seconds();
  }
  if (model != nullptr && model->built() && !new_user) {
    if (std::ranges::find(model->shapes(), shape) != model->shapes().end()) return setup;
    const double seen = model->shape_build_seconds();
    setup.shape = seen > 0 ? seen : spec.rates.shape_build_seconds();
    return setup;
  }
  double whole = model == nullptr || new_user ? 0 : model->reload_seconds();
  if (whole == 0 && model != nullptr) whole = model->build_seconds();
  if (whole == 0) whole = FirstBuild(models, kernel, spec);
  // A measured first build includes one launch shape and, on an FPGA, a reconfiguration.
  setup.shape = std::min(whole, spec.rates.shape_build_seconds());
  setup.build = whole - setup.shape;
  if (model != nullptr) setup.build = std::max(0.0, setup.build - setup.reconfigure);
  return setup;
}

Setup PredictLoading(const ModelSet& models, const std::string& kernel, const DeviceSpec& spec) {
  // A board without a compiler cannot be calibrated, and few boards reconfigure faster than this.
  constexpr double kAssumedSeconds = 1;
  const v1::Model* model = models.Find(kernel, spec);
  if (model != nullptr && model->has_reconfigure_seconds()) {
    return {.reconfigure = model->reconfigure_seconds()};
  }
  return {.reconfigure = std::max(kAssumedSeconds, spec.rates.reconfigure_seconds())};
}

}  // namespace encke::predictors
