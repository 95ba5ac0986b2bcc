// Fits one kernel's models. The input shares only immutable data, so any thread may run a fit.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "encke/v1/model.pb.h"
#include "predictors/curve.h"
#include "predictors/residuals.h"

namespace encke::predictors {

using ModelPtr = std::shared_ptr<const v1::Model>;

// The fit for one group of identical devices.
struct GroupFit {
  Curve curve;
  std::vector<Point> points;
  // The log time ratio of each device that is significantly slower or faster than its group.
  absl::flat_hash_map<std::string, double> offsets;
  double widening = 0;

  double OffsetOf(const std::string& device) const {
    const auto found = offsets.find(device);
    return found == offsets.end() ? 0 : found->second;
  }
};

struct FitInput {
  struct Group {
    std::string hardware;
    // The models that the curve is fitted to. The first has the most runs.
    std::vector<ModelPtr> pooled;
    // The models whose devices' offsets are to be estimated again.
    std::vector<ModelPtr> compared;
    double overhead_seconds = 0;
    // The previous fit, or null. It is reused unless `stale` is set or the scaling model changes.
    std::shared_ptr<const GroupFit> fit;
    bool stale = false;
  };

  std::vector<Group> groups;
  ScalingModel scaling;
  // Whether to search for the scaling model again.
  bool search = false;
  // If unset, the fit tunes them again.
  std::optional<ResidualModel::Hyperparameters> hyperparameters;
};

struct FitResult {
  ScalingModel scaling;
  // Each group's hardware and fit, in the input's order, which is also their order in `residuals`.
  std::vector<std::pair<std::string, std::shared_ptr<const GroupFit>>> groups;
  std::optional<ResidualModel> residuals;
  std::optional<ResidualModel::Hyperparameters> hyperparameters;
};

FitResult Fit(const FitInput& input);

// A quick, rough fit to a few of the model's workloads.
GroupFit FitProvisionally(const ScalingModel& scaling, const v1::Model& model,
                          double overhead_seconds);

}  // namespace encke::predictors
