#include "kernels/reader/cost/trip_count.h"

#include "kernels/reader/cost/weights.h"

namespace encke::kernels::cost {

TripCount::TripCount(const std::vector<LoopVariable>& variables, uint64_t outer_serial,
                     const Bounds& bounds, bool tests_last)
    : outer_serial_(outer_serial) {
  for (const LoopVariable& variable : variables) {
    initials_[variable.current.serial()] = variable.initial;
    if (const std::optional<Counter> counter = AsCounter(variable)) counters_.push_back(*counter);
  }
  trips_ = TripsWithin(bounds).Otherwise(kGuessedTrips) + (tests_last ? 1 : 0);
  if (trips_.constant() == 1) {
    means_ = initials_;
    return;
  }
  for (const Counter& counter : counters_) {
    const auto& [serial, initial, factor, step] = counter;
    means_[serial] = counter.linear()
                         ? initial + step * (trips_ - 1) * 0.5
                         : initial * (Power(factor, trips_) - 1) / ((factor - 1) * trips_);
  }
}

Quantity TripCount::FinalValue(const LoopVariable& variable) const {
  if (trips_.constant() == 1) return variable.next.Substitute(initials_);
  const std::optional<Counter> counter = AsCounter(variable);
  if (!counter) return Quantity::Unknown();
  if (counter->linear()) return counter->initial + counter->step * trips_;
  // Halving rounds, so only growth is exact.
  return counter->step.constant() == 0 ? counter->initial * Power(counter->factor, trips_)
                                       : Quantity::Unknown();
}

std::optional<TripCount::Counter> TripCount::AsCounter(const LoopVariable& variable) const {
  const uint64_t serial = variable.current.serial();
  const std::optional<Quantity> factor = variable.next.Slope(serial);
  if (!factor || !IsInvariant(*factor) || factor->constant().value_or(1) <= 0) return std::nullopt;
  const Quantity step = variable.next.Substitute({{serial, 0}});
  if (!IsInvariant(step)) return std::nullopt;
  return Counter{serial, variable.initial, *factor, step};
}

Quantity TripCount::TripsWithin(const Bounds& bounds) const {
  std::optional<Quantity> least;
  for (const Bound& bound : bounds) {
    Quantity trips = UnknownIfLong(TripsWithin(bound));
    if (trips.constant() == 0) return trips;
    least = least ? Min(*least, trips) : trips;
  }
  return least ? *least : Quantity::Unknown();
}

Quantity TripCount::TripsWithin(const Bound& bound) const {
  const Quantity distance = bound.margin.Substitute(initials_);
  if (!IsInvariant(distance)) return Quantity::Unknown();
  if (const std::optional<double> at_first = distance.constant()) {
    if (*at_first == 0 || (*at_first < 0 && !bound.either_sign)) return distance * 0;
  }
  Quantity speed;
  Quantity::Substitution counted;
  std::optional<Quantity> geometric;
  for (const Counter& counter : counters_) {
    const std::optional<Quantity> slope = bound.margin.Slope(counter.serial);
    if (!slope || !IsInvariant(*slope)) return Quantity::Unknown();
    if (slope->constant() == 0) continue;
    counted[counter.serial] = 0;
    if (counter.linear()) {
      speed = speed - *slope * counter.step;
    } else {
      geometric = GeometricTrips(bound, counter, *slope);
    }
  }
  if (!IsInvariant(bound.margin.Substitute(counted))) return Quantity::Unknown();
  if (geometric) return counted.size() == 1 ? *geometric : Quantity::Unknown();
  return LinearTrips(bound, distance, speed);
}

Quantity TripCount::LinearTrips(const Bound& bound, const Quantity& distance,
                                const Quantity& speed) {
  const double known_speed = speed.constant().value_or(1);
  if (known_speed == 0 || (known_speed < 0 && !bound.either_sign)) return Quantity::Unknown();
  if (bound.either_sign || (bound.integral && speed.constant() == 1))
    return Max(distance / speed, 0);
  if (!distance.varies()) return Max(Ceiling(Max(distance, 0) / speed), 0);
  // Rounding up adds this much on average, which makes a grid-stride loop exactly n / stride.
  const Quantity rounding = (bound.integral ? speed - 1 : speed) * 0.5;
  return Max((distance + rounding) / speed, 0);
}

Quantity TripCount::GeometricTrips(const Bound& bound, const Counter& counter,
                                   const Quantity& slope) {
  if (!slope.constant()) return Quantity::Unknown();
  const Quantity threshold = bound.margin.Substitute({{counter.serial, 0}}) * (-1 / slope);
  const bool bounded_above = bound.either_sign ? threshold.constant() != 0 : slope.constant() < 0;
  const bool rises = counter.factor.constant() ? counter.factor.constant() > 1 : bounded_above;
  if (rises != bounded_above && (rises || !bound.either_sign)) return Quantity::Unknown();
  const Quantity base = rises ? counter.factor : 1 / counter.factor;
  const auto logarithm = [&](const Quantity& ratio) { return Log2(Max(ratio, 1)) / Log2(base); };
  if (rises) {
    return Max(Ceiling(logarithm(threshold / Max(counter.initial, bound.integral ? 1 : 0))), 0);
  }
  const bool rounds_down = bound.integral && counter.step.constant().value_or(0) <= 0;
  if (rounds_down) return Max(Floor(logarithm(counter.initial * base / (threshold + 1))), 0);
  if (threshold.constant() == 0) return Quantity::Unknown();
  return Max(Ceiling(logarithm(counter.initial / threshold)), 0);
}

}  // namespace encke::kernels::cost
