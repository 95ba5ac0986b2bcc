// One kernel's run time on one kind of hardware, as a function of the workload's size.
//
// This is Gaussian process regression on the logarithm of the time. The trend is the scaling
// model's overhead + rate * work. Around it, the covariance has three parts besides the noise:
// 1. Linear corrections to the scaling model's exponents.
// 2. A local effect that nearby amounts of work share, as from caches or occupancy. It is an
//    Ornstein-Uhlenbeck process in the logarithm of the work.
// 3. An independent effect of each workload, as from an awkward size.
// The size of each part is a maximum a posteriori estimate.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "predictors/scaling_model.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// An estimate with a greater variance is too uncertain for comparing devices.
inline constexpr double kMaxReferenceVariance = 0.5 * 0.5;

class Curve {
 public:
  // `points` is oldest first and not empty. `overhead_seconds` is the launch overhead's prior.
  static Curve Fit(const ScalingModel& scaling, std::span<const Point> points,
                   double overhead_seconds);

  // `residual` is the ResidualModel's correction to the trend at this size, if there is one.
  LogTimeEstimate At(const Size& size, std::optional<double> residual = std::nullopt) const;
  bool HasRun(const Size& size) const { return Find(size) != nullptr; }

  // A workload that has run. The list of them is sorted by work.
  struct WorkloadFit {
    double log_work;
    uint64_t identity;
    double local_effect;
    LogTimeEstimate estimate;
    // The index, in the fitted points, of one run of this workload.
    size_t point;
    // The log time minus the trend, and the error when this workload is left out of the fit.
    double residual;
    double loo_error;
    // Variance inflation: extra variance that reduces an outlier's weight. 0 for other workloads.
    double inflation;
  };
  const std::vector<WorkloadFit>& workloads() const { return fitted_; }
  // The median relative error of leave-one-out cross-validation.
  double error() const { return error_; }

 private:
  class Fitter;

  // A correction to one of the scaling model's exponents.
  struct Slope {
    int feature;
    double centre;
    double value;
    // The feature's range in the runs, and the variance per squared unit of distance beyond it.
    double least;
    double most;
    double extrapolation_variance;
  };
  struct Trend {
    double log_seconds;
    // The fraction of the time that is work rather than overhead.
    double share;
  };

  Trend TrendAt(const Size& size, double log_work) const;
  const WorkloadFit* Find(const Size& size) const;

  ScalingModel scaling_;
  double log_overhead_ = 0;
  double log_rate_ = 0;
  // The posterior covariance of the two parameters above.
  double overhead_variance_ = 0;
  double rate_variance_ = 0;
  double covariance_ = 0;
  std::vector<Slope> slopes_;
  std::vector<WorkloadFit> fitted_;
  double local_variance_ = 0;
  double workload_variance_ = 0;
  double noise_ = 0;
  double error_ = 0;
};

}  // namespace encke::predictors
