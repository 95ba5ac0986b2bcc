// Derives a loop's trip count from what one iteration does to its variables.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/reader/cost/quantity.h"
#include "kernels/reader/cost/values.h"

namespace encke::kernels::cost {

struct LoopVariable {
  Quantity initial;
  // An unknown for the value at the start of any iteration, and the value one iteration later.
  Quantity current;
  Quantity next;
};

class TripCount {
 public:
  // Unknowns with serials above `outer_serial` were created inside the loop. The loop continues
  // while all `bounds` hold. A do loop tests them last.
  TripCount(const std::vector<LoopVariable>& variables, uint64_t outer_serial, const Bounds& bounds,
            bool tests_last);

  const Quantity& trips() const { return trips_; }
  // Each counter's mean over all iterations.
  const Quantity::Substitution& means() const { return means_; }
  Quantity FinalValue(const LoopVariable& variable) const;

 private:
  // An induction variable: each iteration multiplies it by `factor` and adds `step`.
  struct Counter {
    uint64_t serial;
    Quantity initial;
    Quantity factor;
    Quantity step;

    bool linear() const { return factor.constant() == 1; }
  };

  bool IsInvariant(const Quantity& quantity) const { return quantity.serial() <= outer_serial_; }
  std::optional<Counter> AsCounter(const LoopVariable& variable) const;
  Quantity TripsWithin(const Bounds& bounds) const;
  Quantity TripsWithin(const Bound& bound) const;
  static Quantity LinearTrips(const Bound& bound, const Quantity& distance, const Quantity& speed);
  static Quantity GeometricTrips(const Bound& bound, const Counter& counter, const Quantity& slope);

  uint64_t outer_serial_;
  std::vector<Counter> counters_;
  Quantity::Substitution initials_;
  Quantity::Substitution means_;
  Quantity trips_;
};

}  // namespace encke::kernels::cost
