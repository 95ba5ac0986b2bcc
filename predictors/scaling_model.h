// The parametric part of a kernel's model. Work is a product of powers of the features, and time is
// overhead + rate * work. All devices share the powers; each has its own overhead and rate.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "predictors/size.h"

namespace encke::predictors {

struct ScalingModel {
  // The model before any runs: work is the counted operations, or else the work-items.
  static ScalingModel Default(bool counted);

  double LogWork(const Size& size) const;
  // Such as work_items * int1^2.
  std::string ToString() const;
  bool operator==(const ScalingModel&) const = default;

  Features exponents{};
  // One feature may have a constant added, as for a loop's count plus the work outside the loop.
  int addend_to = 0;
  double addend = 0;
  // Time is max(overhead, rate * work) instead of their sum, as when small jobs do not fill a GPU.
  bool hinge = false;
};

// A robust regression of time on work, by iteratively reweighted least squares.
struct LinearFit {
  // `points` must not be empty.
  static LinearFit Fit(const ScalingModel& scaling, std::span<const Point> points);

  double LogSeconds(double log_work) const;

  // `work` is relative to the origin.
  double Seconds(double work) const {
    return hinge ? std::max(overhead, rate * work) : overhead + rate * work;
  }

  bool hinge = false;
  double overhead = 0;
  // Work is divided by the exponential of this, so that no product overflows.
  double log_origin = 0;
  double rate = 0;
  // A robust variance of the relative errors.
  double variance = 0;
  // The negative log likelihood, up to a constant.
  double loss = 0;
};

bool AllCounted(std::span<const Point> points);

}  // namespace encke::predictors
