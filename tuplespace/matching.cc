#include "tuplespace/matching.h"

#include <algorithm>
#include <limits>

namespace encke::tuplespace {
namespace {

// Values compare only within a family: numbers, text or flags.
v1::Value::KindCase Family(const v1::Value& value) {
  return value.has_real() ? v1::Value::kInteger : value.kind_case();
}

bool Comparable(const v1::Value& a, const v1::Value& b) { return Family(a) == Family(b); }

long double ExactNumber(const v1::Value& value) {
  static_assert(std::numeric_limits<long double>::digits >= 64, "must hold every 64-bit integer");
  if (value.has_real()) return value.real();
  return static_cast<long double>(value.integer());
}

bool InOrder(const v1::Value& low, const v1::Value& high, bool exclusive) {
  if (!Comparable(low, high)) return false;
  return exclusive ? std::is_lt(Compare(low, high)) : std::is_lteq(Compare(low, high));
}

bool Satisfies(const v1::Value& value, const v1::Condition& condition) {
  if (condition.has_equals() && std::is_neq(Compare(value, condition.equals()))) return false;
  const v1::Bound& lower = condition.lower();
  if (condition.has_lower() && !InOrder(lower.value(), value, lower.exclusive())) return false;
  const v1::Bound& upper = condition.upper();
  return !condition.has_upper() || InOrder(value, upper.value(), upper.exclusive());
}

}  // namespace

std::weak_ordering Compare(const v1::Value& a, const v1::Value& b) {
  if (!Comparable(a, b)) return Family(a) <=> Family(b);
  if (a.has_text()) return a.text() <=> b.text();
  if (a.has_flag()) return a.flag() <=> b.flag();
  if (a.has_integer() && b.has_integer()) return a.integer() <=> b.integer();
  return std::weak_order(ExactNumber(a), ExactNumber(b));
}

bool Matches(const v1::Template& pattern, const v1::Tuple& tuple) {
  if (tuple.id() <= pattern.after_id() || tuple.owner() != pattern.owner()) return false;
  if (pattern.id() != 0 && pattern.id() != tuple.id()) return false;
  if (!pattern.type().empty() && pattern.type() != tuple.type()) return false;
  if (!pattern.key().empty() && pattern.key() != tuple.key()) return false;
  return std::ranges::all_of(pattern.conditions(), [&](const v1::Condition& condition) {
    for (const v1::Field& field : tuple.fields()) {
      if (field.name() == condition.field()) return Satisfies(field.value(), condition);
    }
    return false;
  });
}

}  // namespace encke::tuplespace
