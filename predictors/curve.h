// One kernel's time on one kind of device, as a function of its size.
//
// The trend is the law's line. Around it lies a Gaussian process in the logarithm of the time,
// with three parts: exponents that are not quite the law's, a drift along the work (caches,
// occupancy), and a quirk of each workload. The runs choose how large each part is.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "predictors/scaling_model.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// A curve is no witness to a workload of which it is less sure than this.
inline constexpr double kWitnessDoubt = 0.5 * 0.5;

class Curve {
 public:
  // There must be a point. They are oldest first, and `floor_seconds` is a guess.
  static Curve Fit(const ScalingModel& scaling, std::span<const Point> points,
                   double floor_seconds);

  // `residual` is what a model of more than the work would add to the trend's logarithm there.
  LogTimeEstimate At(const Size& size, std::optional<double> residual = std::nullopt) const;
  bool HasRun(const Size& size) const { return Find(size) != nullptr; }

  // The workloads that have run, in order of work.
  struct Knot {
    double log_work;
    uint64_t identity;
    // The process, without the quirk.
    double drift;
    // All that is known of this very workload.
    LogTimeEstimate belief;
    // Of one run there, in the points that were fitted.
    size_t point;
    // Its logarithm less the trend's, and less what the other workloads predict for it.
    double residual;
    double miss;
    // The further variance of an outlier.
    double excess;
  };
  const std::vector<Knot>& knots() const { return knots_; }
  // The median relative error at a workload that is left out of the fit.
  double error() const { return error_; }

 private:
  class Fitter;

  // An exponent's departure from the law.
  struct Slope {
    int feature;
    double centre;
    double value;
    // The range of the runs, and the variance for each unit squared beyond it.
    double least;
    double most;
    double doubt;
  };
  struct Trend {
    double log_seconds;
    // The part of the time that is not the floor.
    double share;
  };

  Trend TrendAt(const Size& size, double log_work) const;
  const Knot* Find(const Size& size) const;

  ScalingModel scaling_;
  double log_floor_ = 0;
  double log_rate_ = 0;
  // Of those two, given the runs.
  double floor_variance_ = 0;
  double rate_variance_ = 0;
  double covariance_ = 0;
  std::vector<Slope> slopes_;
  std::vector<Knot> knots_;
  // Variances.
  double drift_ = 0;
  double quirk_ = 0;
  double noise_ = 0;
  double error_ = 0;
};

}  // namespace encke::predictors
