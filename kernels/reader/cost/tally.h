// The operations and memory traffic of a piece of code, as formulas of bounded size.
#pragma once

#include "kernels/reader/cost/quantity.h"
#include "kernels/reader/cost/values.h"

namespace encke::kernels::cost {

// Unknowns may appear in a count only under Quantity::Otherwise.
class Tally {
 public:
  void AddOperations(const Quantity& count);
  void AddTraffic(const Quantity& bytes);
  // Counts one load or store.
  void AddAccess(MemorySpace space, double bytes);
  // Adds a guessed amount for code that cannot be analysed.
  void AddGuess();
  void Add(const Tally& other);

  Tally Times(const Quantity& factor) const;
  Tally Substitute(const Quantity::Substitution& substitution) const;

  bool empty() const { return operations_.constant() == 0; }
  uint64_t terms() const { return operations_.terms() + traffic_bytes_.terms(); }
  v1::Cost ToCost() const;

 private:
  Quantity operations_;
  Quantity traffic_bytes_;
};

}  // namespace encke::kernels::cost
