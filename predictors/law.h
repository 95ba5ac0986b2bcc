// Which features a kernel's work is a product of.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "predictors/size.h"

namespace encke::predictors {

struct Law {
  // What is assumed until runs show otherwise.
  static Law Usual(bool counted);

  double LogWork(const Size& size) const;
  // Such as work_items * int1^2.
  std::string ToString() const;
  bool operator==(const Law&) const = default;

  Features exponents{};
  // One factor may have a constant added, as for a loop's count beside work that is done anyway.
  int padded = 0;
  double padding = 0;
};

// seconds = floor + rate * work, fitted so that outliers count for little.
struct Line {
  // There must be a point.
  static Line Fit(const Law& law, std::span<const Point> points);

  double LogSeconds(double log_work) const;

  double floor = 0;
  // The work is measured from this, so that no product overflows.
  double log_origin = 0;
  double rate = 0;
  // Of the relative errors, outliers aside.
  double variance = 0;
  // The negative logarithm of the likelihood, up to a constant.
  double misfit = 0;
};

// The simplest law that explains each device's runs. A kernel has the same one everywhere, so what
// one device's runs leave open another's settle.
Law ChooseLaw(std::span<const std::vector<Point>> devices);

// Whether every point has counts from the source.
bool AllCounted(std::span<const Point> points);

}  // namespace encke::predictors
