// Which features a kernel's work is a product of.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "predictors/size.h"

namespace encke::predictors {

struct ScalingModel {
  // What is assumed until runs show otherwise.
  static ScalingModel Usual(bool counted);

  double LogWork(const Size& size) const;
  // Such as work_items * int1^2.
  std::string ToString() const;
  bool operator==(const ScalingModel&) const = default;

  Features exponents{};
  // One factor may have a constant added, as for a loop's count beside work that is done anyway.
  int padded = 0;
  double padding = 0;
  // The time is the greater of the floor and the work, as when a device is not full, and not the
  // sum.
  bool hard_floor = false;
};

// A floor and a rate for a law's work, fitted so that outliers count for little.
struct Line {
  // There must be a point.
  static Line Fit(const ScalingModel& scaling, std::span<const Point> points);

  double LogSeconds(double log_work) const;

  // `work` is relative to the origin.
  double Seconds(double work) const {
    return hard_floor ? std::max(floor, rate * work) : floor + rate * work;
  }

  bool hard_floor = false;
  double floor = 0;
  // The work is measured from this, so that no product overflows.
  double log_origin = 0;
  double rate = 0;
  // Of the relative errors, outliers aside.
  double variance = 0;
  // The negative logarithm of the likelihood, up to a constant.
  double misfit = 0;
};

// Whether every point has counts from the source.
bool AllCounted(std::span<const Point> points);

}  // namespace encke::predictors
