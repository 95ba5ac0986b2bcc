// What a kernel's curves leave unexplained, learned from all devices together.
//
// A curve follows one number, the work. With several size arguments, workloads of equal work
// differ: a thin matrix product is slower than a square one, and usually on every device. This is
// one Gaussian process over all the features, with a part that the devices share and a part that is
// each one's own. The runs choose how large each part is, and how much each feature matters.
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
  // The features, and then the work.
  static constexpr int kInputs = kFeatures + 1;

  // One kind of device.
  struct Source {
    const Curve* curve;
    // Those that the curve was fitted to.
    std::span<const Point> points;
  };

  // The logarithms of the variances of the shared part, of a device's own and of the noise, and
  // then of each input's weight in a squared distance. They take far longer to find than the rest.
  using Hyperparameters = std::array<double, 3 + kInputs>;

  // About how long Fit takes with this many workloads in all.
  static absl::Duration Effort(size_t workloads, bool tune);
  // Finds the hyperparameters if they are unset, and there is enough to find them from. Unset
  // unless it predicts workloads that are left out better than the curves do.
  static std::optional<ResidualModel> Fit(const ScalingModel& scaling,
                                          std::span<const Source> sources,
                                          std::optional<Hyperparameters>& hyperparameters);

  // What to add to the logarithm of that source's trend. Unset if it had no part in the fit.
  std::optional<double> At(size_t source, const Size& size) const;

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
  // A source's workloads are together.
  struct Block {
    int first = 0;
    int count = 0;
    double level = 0;
  };

  ScalingModel scaling_;
  std::vector<Axis> axes_;
  // By source.
  std::vector<Block> blocks_;
  // The workloads' scaled coordinates, one axis after another.
  std::vector<double> coordinates_;
  std::vector<double> weights_;
  double shared_ = 0;
  double own_ = 0;
};

}  // namespace encke::predictors
