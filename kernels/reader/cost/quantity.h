// Algebra on a launch's sizes, its scalar arguments and unknowns.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "encke/v1/kernel.pb.h"

namespace encke::kernels::cost {

// A constant plus a weighted sum, in which like terms are collected: (i + 8) - i is 8 even if i is
// unknown. Copies are cheap. The size is unbounded, so code that stores one must check terms().
class Quantity {
 public:
  // Maps the serials of unknowns to their replacements.
  using Substitution = std::map<uint64_t, Quantity>;

  // NOLINTNEXTLINE(google-explicit-constructor): formulas are written with plain numbers.
  Quantity(double constant = 0);
  static Quantity Argument(uint32_t position);
  static Quantity GlobalSize(uint32_t dimension);
  static Quantity LocalSize(uint32_t dimension);
  // Returns a fresh unknown, whose serial is higher than all earlier ones.
  static Quantity Unknown();
  // An id that runs from 0 to count - 1 over the work-items. Resolve replaces it with its mean.
  static Quantity Index(const Quantity& count);
  static Quantity Apply(v1::Formula::Operator operation, const Quantity& left,
                        const Quantity& right = 0);

  // Returns a copy that resolves to `guess` if it then still depends on an unknown.
  Quantity Otherwise(double guess) const;
  // Returns a copy that is marked as a guess. Everything computed from it inherits the mark.
  Quantity Guessed(bool guessed = true) const;
  Quantity Substitute(const Substitution& substitution) const;
  // The derivative with respect to an unknown. Unset unless the quantity is linear in that unknown.
  std::optional<Quantity> Slope(uint64_t serial) const;
  // Eliminates unknowns if it can. The minimum of an unknown and x is guessed to be x.
  std::optional<Quantity> Resolve() const;
  // May be called only on a result of Resolve.
  void AppendTo(v1::Formula& formula) const;

  std::optional<double> constant() const;
  bool guessed() const { return guessed_; }
  // Whether the value may differ between work-items or between iterations of a loop.
  bool varies() const;
  // The highest serial among its unknowns, or 0.
  uint64_t serial() const;
  // An upper bound on the number of terms in its formula.
  uint64_t terms() const;

 private:
  enum class Kind { kArgument, kGlobalSize, kLocalSize, kUnknown, kMean, kOtherwise, kOperation };
  struct Atom;
  struct Part;
  struct Sum;

  static Quantity FromAtom(Kind kind, uint64_t index, const Quantity& left = 0,
                           const Quantity& right = 0);
  static Quantity FromParts(double offset, std::vector<Part> parts);
  Quantity Plus(const Quantity& other) const;
  Quantity Times(double factor) const;
  const std::vector<Part>& parts() const;
  uint64_t hash() const;

  double offset_;
  // Null for a constant.
  std::shared_ptr<const Sum> sum_;
  bool guessed_ = false;
};

inline Quantity operator+(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::ADD, a, b);
}
inline Quantity operator-(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::SUBTRACT, a, b);
}
inline Quantity operator*(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::MULTIPLY, a, b);
}
inline Quantity operator/(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::DIVIDE, a, b);
}
inline Quantity Min(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::MINIMUM, a, b);
}
inline Quantity Max(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::MAXIMUM, a, b);
}
inline Quantity Power(const Quantity& a, const Quantity& b) {
  return Quantity::Apply(v1::Formula::POWER, a, b);
}
inline Quantity Log2(const Quantity& a) { return Quantity::Apply(v1::Formula::LOG2, a); }
inline Quantity Ceiling(const Quantity& a) { return Quantity::Apply(v1::Formula::CEILING, a); }
inline Quantity Floor(const Quantity& a) { return Quantity::Apply(v1::Formula::FLOOR, a); }

}  // namespace encke::kernels::cost
