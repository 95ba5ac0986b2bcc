// Fitting one kernel's models. The input shares only what never changes, so any thread may do it.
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

// What is fitted to the models of identical devices.
struct FamilyFit {
  Curve curve;
  std::vector<Point> points;
  // As a logarithm, for the devices that are clearly slower or faster than their twins.
  absl::flat_hash_map<std::string, double> offsets;
  double widening = 0;

  double OffsetOf(const std::string& device) const {
    const auto found = offsets.find(device);
    return found == offsets.end() ? 0 : found->second;
  }
};

struct FitInput {
  struct Family {
    std::string hardware;
    // The models that make the curve. The first has most runs.
    std::vector<ModelPtr> pooled;
    // Those whose offsets are to be found again.
    std::vector<ModelPtr> compared;
    double floor_seconds = 0;
    // The last one, or null. It is kept unless it is stale or the law changes.
    std::shared_ptr<const FamilyFit> fit;
    bool stale = false;
  };

  std::vector<Family> families;
  ScalingModel scaling;
  // Whether to seek the law again.
  bool search = false;
  // Unset to find them again.
  std::optional<ResidualModel::Hyperparameters> hyperparameters;
};

struct FitResult {
  ScalingModel scaling;
  // With their hardware, in the input's order, which also numbers the sources of `residuals`.
  std::vector<std::pair<std::string, std::shared_ptr<const FamilyFit>>> families;
  std::optional<ResidualModel> residuals;
  std::optional<ResidualModel::Hyperparameters> hyperparameters;
};

FitResult Fit(const FitInput& input);

// From a few of the model's workloads, so that it is quick.
FamilyFit FitProvisionally(const ScalingModel& scaling, const v1::Model& model,
                           double floor_seconds);

}  // namespace encke::predictors
