#include "kernels/reader/cost/values.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace encke::kernels::cost {
namespace {

constexpr uint64_t kMaxValueTerms = 128;
constexpr size_t kMaxBounds = 8;

// If the dividend varies, rounding down is modelled by subtracting the mean remainder.
Quantity IntegerQuotient(const Quantity& dividend, const Quantity& divisor) {
  if (dividend.varies()) return (dividend - (divisor - 1) * 0.5) / divisor;
  const Quantity exact = dividend / divisor;
  return exact.constant().value_or(0) < 0 ? Ceiling(exact) : Floor(exact);
}

Quantity IntegerRemainder(const Quantity& dividend, const Quantity& divisor) {
  if (dividend.varies()) return Min(dividend, (divisor - 1) * 0.5);
  return dividend - IntegerQuotient(dividend, divisor) * divisor;
}

std::optional<int64_t> AsBits(const Quantity& quantity) {
  const std::optional<double> constant = quantity.constant();
  if (!constant || quantity.guessed() || std::abs(*constant) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*constant);
}

Quantity Bitwise(clang::BinaryOperatorKind kind, const Quantity& left, const Quantity& right) {
  const std::optional<int64_t> bits = AsBits(left);
  const std::optional<int64_t> mask = AsBits(right);
  if (bits && mask) {
    return kind == clang::BO_And ? *bits & *mask
                                 : (kind == clang::BO_Or ? *bits | *mask : *bits ^ *mask);
  }
  if (bits) return Bitwise(kind, right, left);
  if (kind != clang::BO_And || !mask) return Quantity::Unknown();
  if (std::has_single_bit<uint64_t>(*mask + 1)) return IntegerRemainder(left, *mask + 1);
  if (std::has_single_bit<uint64_t>(-*mask)) return IntegerQuotient(left, -*mask) * -*mask;
  return Quantity::Unknown();
}

Value FromBool(bool truth) { return {.number = truth ? 1 : 0}; }

Value FromCondition(Condition condition) {
  return {.condition = std::make_shared<Condition>(std::move(condition))};
}

Value Less(const Value& left, const Value& right, bool integral) {
  const Quantity margin = right.number - left.number;
  if (left.folded() && right.folded()) return FromBool(left.folded() < right.folded());
  return FromCondition({{{margin, integral}}, {{(integral ? 1 : 0) - margin, integral}}});
}

Value Equal(const Value& left, const Value& right, bool integral) {
  if (left.folded() && right.folded()) return FromBool(left.folded() == right.folded());
  if (left.folded()) return Equal(right, left, integral);
  const Quantity& number = left.number;
  Condition condition = {.when_false = {{number - right.number, integral, true}}};
  // An index with a mean of m has 2m + 1 values.
  if (right.folded() == 0 && number.varies() && number.serial() == 0) {
    condition.pass_fraction = 1 / Max(2 * number + 1, 1);
  }
  return FromCondition(std::move(condition));
}

}  // namespace

void AddBounds(const Bounds& more, Bounds& bounds) {
  bounds.insert(bounds.end(), more.begin(), more.end());
  if (bounds.size() <= kMaxBounds) return;
  bounds.resize(kMaxBounds);
  bounds.back() = Bound();
}

Quantity UnknownIfLong(const Quantity& quantity) {
  return quantity.terms() <= kMaxValueTerms ? quantity : Quantity::Unknown();
}

Quantity Arithmetic(clang::BinaryOperatorKind kind, const Quantity& left, const Quantity& right,
                    bool integral) {
  switch (kind) {
    case clang::BO_Add:
      return left + right;
    case clang::BO_Sub:
      return left - right;
    case clang::BO_Mul:
      return left * right;
    case clang::BO_Div:
      return integral ? IntegerQuotient(left, right) : left / right;
    case clang::BO_Rem:
      return IntegerRemainder(left, right);
    case clang::BO_Shl:
      return left * Power(2, right);
    case clang::BO_Shr:
      return IntegerQuotient(left, Power(2, right));
    case clang::BO_And:
    case clang::BO_Or:
    case clang::BO_Xor:
      return Bitwise(kind, left, right);
    default:
      return Quantity::Unknown();
  }
}

Value Compare(clang::BinaryOperatorKind kind, const Value& left, const Value& right,
              bool integral) {
  switch (kind) {
    case clang::BO_LT:
      return Less(left, right, integral);
    case clang::BO_GT:
      return Less(right, left, integral);
    case clang::BO_LE:
      return Not(Less(right, left, integral));
    case clang::BO_GE:
      return Not(Less(left, right, integral));
    case clang::BO_EQ:
      return Equal(left, right, integral);
    case clang::BO_NE:
      return Not(Equal(left, right, integral));
    default:
      return {};
  }
}

Condition ConditionOf(const Value& value) {
  if (value.condition) return *value.condition;
  if (!value.folded()) return *Compare(clang::BO_NE, value, FromBool(false), true).condition;
  const Bounds never = {{.margin = 0}};
  return value.folded() == 0 ? Condition{never, {}} : Condition{{}, never};
}

Value Not(const Value& value) {
  if (value.folded()) return FromBool(value.folded() == 0);
  Condition condition = ConditionOf(value);
  std::swap(condition.when_true, condition.when_false);
  std::swap(condition.pass_fraction, condition.fail_fraction);
  return FromCondition(std::move(condition));
}

Value And(const Value& left, const Value& right) {
  if (left.folded() == 0 || right.folded() == 0) return FromBool(false);
  if (left.folded() && right.folded()) return FromBool(true);
  if (left.folded() || right.folded())
    return FromCondition(ConditionOf(left.folded() ? right : left));
  Condition both = ConditionOf(left);
  const Condition second = ConditionOf(right);
  AddBounds(second.when_true, both.when_true);
  both.when_false = Bounds(1);
  both.fail_fraction.reset();
  if (second.pass_fraction)
    both.pass_fraction = both.pass_fraction.value_or(1) * *second.pass_fraction;
  if (both.pass_fraction && both.pass_fraction->terms() > kMaxValueTerms)
    both.pass_fraction.reset();
  return FromCondition(std::move(both));
}

Value Join(const Condition& condition, const Value& if_true, const Value& if_false) {
  const auto choice = [&](const Quantity& number) -> Value {
    return {UnknownIfLong(number), std::max(if_true.points_to, if_false.points_to),
            std::max(if_true.lives_in, if_false.lives_in)};
  };
  const Quantity& first = if_true.number;
  const Quantity& second = if_false.number;
  const Quantity gap = second - first;
  if (gap.constant() == 0) return choice(first.Guessed(second.guessed()));
  if (condition.when_true.size() == 1 && !condition.when_true[0].either_sign) {
    // The margin of <= is 1 more than that of <.
    const auto is_slack = [](const Quantity& q) { return q.constant() == 0 || q.constant() == 1; };
    if (is_slack(condition.when_true[0].margin - gap)) return choice(Min(first, second));
    if (is_slack(condition.when_true[0].margin + gap)) return choice(Max(first, second));
  }
  return choice(((first + second) * 0.5).Guessed());
}

const Value* Variables::Find(const clang::VarDecl* variable) const {
  const auto found = values_.find(variable);
  return found == values_.end() ? nullptr : &found->second;
}

void Variables::Declare(const clang::VarDecl* variable, const Value& value) {
  values_.insert_or_assign(variable, value);
}

void Variables::Assign(const clang::VarDecl* variable, Value value) {
  const auto found = values_.find(variable);
  if (found == values_.end()) return;
  value.number = UnknownIfLong(value.number);
  // A reference stays bound to the same place.
  value.lives_in = found->second.lives_in;
  history_.emplace_back(variable, std::exchange(found->second, std::move(value)));
}

void Variables::Assign(const clang::VarDecl* variable, const Quantity& number) {
  if (const Value* old = Find(variable)) Assign(variable, Value{number, old->points_to});
}

Variables::Changes Variables::Undo(size_t mark) {
  Changes changes;
  for (; history_.size() > mark; history_.pop_back()) {
    auto& [variable, earlier] = history_.back();
    changes.insert({variable, std::exchange(values_.at(variable), std::move(earlier))});
  }
  return changes;
}

}  // namespace encke::kernels::cost
