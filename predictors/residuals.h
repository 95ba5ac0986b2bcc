// A model of the residuals of a kernel's curves, fitted to all its hardware groups together.
//
// A curve depends mainly on one number, the work. With several size arguments, workloads of equal
// work differ: a thin matrix product is slower than a square one, and usually on every device. This
// is a multi-output Gaussian process over all the features, with a part that the groups share and a
// part for each group. The parts' variances and the features' length scales are fitted to the runs.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "predictors/curve.h"

namespace encke::predictors {

class ResidualModel {
 public:
  // The inputs are the features, and then the work.
  static constexpr int kInputs = kFeatures + 1;

  // One group of identical devices: its curve, and the points that the curve was fitted to.
  struct Group {
    const Curve* curve;
    std::span<const Point> points;
  };

  // The log variances of the shared part, a group's own part and the noise; then the log weight of
  // each input in the squared distance. Tuning these takes far longer than the rest of a fit.
  using Hyperparameters = std::array<double, 3 + kInputs>;

  // The approximate time that Fit takes with this many workloads in all.
  static absl::Duration Effort(size_t workloads, bool tune);
  // Tunes `hyperparameters` if they are unset and there is enough data. Returns a model only if its
  // leave-one-out error is lower than that of the curves alone.
  static std::optional<ResidualModel> Fit(const ScalingModel& scaling,
                                          std::span<const Group> groups,
                                          std::optional<Hyperparameters>& hyperparameters);

  // The correction to the group's trend, in log time. Unset if the fit left that group out.
  std::optional<double> At(size_t group, const Size& size) const;

 private:
  class Fitter;

  // An input that varies.
  struct Axis {
    int input;
    double centre;
    double deviation;
    // One over its length scale.
    double scale = 0;
  };
  // One group's range in the observations, and the constant part of its residuals.
  struct Block {
    int first = 0;
    int count = 0;
    double level = 0;
  };

  ScalingModel scaling_;
  std::vector<Axis> axes_;
  // One for each group.
  std::vector<Block> blocks_;
  // The workloads' scaled coordinates, one axis after another.
  std::vector<double> coordinates_;
  std::vector<double> weights_;
  double shared_ = 0;
  double own_ = 0;
};

}  // namespace encke::predictors
