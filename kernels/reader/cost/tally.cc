#include "kernels/reader/cost/tally.h"

#include "kernels/reader/cost/weights.h"

namespace encke::kernels::cost {
namespace {

// The broker evaluates a formula for every job.
constexpr uint64_t kMaxFormulaTerms = 1024;

Quantity IfShort(const Quantity& exact, const Quantity& fallback) {
  return exact.terms() <= kMaxFormulaTerms ? exact : fallback.Guessed();
}

// The longer formula has more loops, so it is likely to be the greater.
Quantity ShortSum(const Quantity& a, const Quantity& b) {
  return IfShort(a + b, a.terms() >= b.terms() ? a : b);
}

}  // namespace

void Tally::AddOperations(const Quantity& count) { operations_ = ShortSum(operations_, count); }
void Tally::AddTraffic(const Quantity& bytes) { traffic_bytes_ = ShortSum(traffic_bytes_, bytes); }

void Tally::AddAccess(MemorySpace space, double bytes) {
  if (space != MemorySpace::kRegister) AddOperations(1);
  if (space == MemorySpace::kGlobal) AddTraffic(bytes);
}

void Tally::AddGuess() { AddOperations(Quantity(kGuessedOperations).Guessed()); }

void Tally::Add(const Tally& other) {
  AddOperations(other.operations_);
  AddTraffic(other.traffic_bytes_);
}

Tally Tally::Times(const Quantity& factor) const {
  Tally result;
  result.operations_ = IfShort(factor * operations_, operations_);
  result.traffic_bytes_ = IfShort(factor * traffic_bytes_, traffic_bytes_);
  return result;
}

Tally Tally::Substitute(const Quantity::Substitution& substitution) const {
  Tally result;
  result.operations_ = IfShort(operations_.Substitute(substitution), operations_);
  result.traffic_bytes_ = IfShort(traffic_bytes_.Substitute(substitution), traffic_bytes_);
  return result;
}

v1::Cost Tally::ToCost() const {
  const Quantity operations =
      operations_.Resolve().value_or(Quantity(kGuessedOperations).Guessed());
  const Quantity bytes = traffic_bytes_.Resolve().value_or(Quantity().Guessed());
  v1::Cost cost;
  operations.AppendTo(*cost.mutable_operations());
  bytes.AppendTo(*cost.mutable_traffic_bytes());
  cost.set_guessed(operations.guessed() || bytes.guessed());
  return cost;
}

}  // namespace encke::kernels::cost
