// How often a loop turns, from what one turn does to its variables.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/reader/cost/quantity.h"
#include "kernels/reader/cost/values.h"

namespace encke::kernels::cost {

struct LoopVariable {
  Quantity initial;
  // An unknown that stands for it at the start of any turn, and its value a turn later.
  Quantity current;
  Quantity next;
};

class LoopCount {
 public:
  // Unknowns with serials above `outer_serial` arose in the loop. It goes on while all `limits`
  // hold, which a do loop tests last.
  LoopCount(const std::vector<LoopVariable>& variables, uint64_t outer_serial, const Limits& limits,
            bool tests_last);

  const Quantity& trips() const { return trips_; }
  // Each counter's mean over the turns.
  const Quantity::Substitution& means() const { return means_; }
  Quantity FinalValue(const LoopVariable& variable) const;

 private:
  // In each turn it is multiplied by `factor`, and grows by `step`.
  struct Counter {
    uint64_t serial;
    Quantity initial;
    Quantity factor;
    Quantity step;

    bool linear() const { return factor.constant() == 1; }
  };

  bool IsInvariant(const Quantity& quantity) const { return quantity.serial() <= outer_serial_; }
  std::optional<Counter> AsCounter(const LoopVariable& variable) const;
  Quantity TurnsWithin(const Limits& limits) const;
  Quantity TurnsWithin(const Limit& limit) const;
  static Quantity LinearTurns(const Limit& limit, const Quantity& distance, const Quantity& speed);
  static Quantity GeometricTurns(const Limit& limit, const Counter& counter, const Quantity& slope);

  uint64_t outer_serial_;
  std::vector<Counter> counters_;
  Quantity::Substitution initials_;
  Quantity::Substitution means_;
  Quantity trips_;
};

}  // namespace encke::kernels::cost
