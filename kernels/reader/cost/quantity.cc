#include "kernels/reader/cost/quantity.h"

#include <algorithm>
#include <bit>

#include "kernels/cost.h"
#include "llvm/ADT/Hashing.h"

namespace encke::kernels::cost {

// An operand of a sum. Two atoms with the same hash are treated as equal.
struct Quantity::Atom {
  Kind kind;
  // A position, a dimension, a serial or an operator.
  uint64_t index;
  Quantity left;
  Quantity right;
  uint64_t hash;

  v1::Formula::Operator operation() const { return static_cast<v1::Formula::Operator>(index); }
  bool Is(v1::Formula::Operator wanted) const {
    return kind == Kind::kOperation && operation() == wanted;
  }

  Quantity With(const Quantity& first, const Quantity& second) const {
    if (kind == Kind::kOperation) return Apply(operation(), first, second);
    return FromAtom(kind, index, first, second).Guessed(first.guessed_);
  }

  std::optional<Quantity> Slope(uint64_t serial) const {
    if (kind == Kind::kUnknown) return index == serial ? 1 : 0;
    const std::optional<Quantity> of_left = left.Slope(serial);
    const std::optional<Quantity> of_right = right.Slope(serial);
    if (!of_left || !of_right) return std::nullopt;
    const bool left_is_constant = of_left->constant() == 0;
    const bool right_is_constant = of_right->constant() == 0;
    if (left_is_constant && right_is_constant) return 0;
    if (Is(v1::Formula::MULTIPLY) && left_is_constant) return left * *of_right;
    if ((Is(v1::Formula::MULTIPLY) || Is(v1::Formula::DIVIDE)) && right_is_constant) {
      return With(*of_left, right);
    }
    return std::nullopt;
  }

  std::optional<Quantity> Resolve() const {
    if (kind == Kind::kUnknown) return std::nullopt;
    std::optional<Quantity> first = left.Resolve();
    const std::optional<Quantity> second = right.Resolve();
    if (kind == Kind::kMean || (kind == Kind::kOtherwise && first)) return first;
    if (first && second) return With(*first, *second);
    if (kind != Kind::kOtherwise && !Is(v1::Formula::MINIMUM)) return std::nullopt;
    if (first) return first->Guessed();
    if (second) return second->Guessed();
    return std::nullopt;
  }

  void AppendTo(v1::Formula& formula) const {
    if (kind == Kind::kArgument) return formula.add_terms()->set_argument(index);
    if (kind == Kind::kGlobalSize) return formula.add_terms()->set_global_size(index);
    if (kind == Kind::kLocalSize) return formula.add_terms()->set_local_size(index);
    left.AppendTo(formula);
    if (!IsUnary(operation())) right.AppendTo(formula);
    formula.add_terms()->set_apply(operation());
  }
};

struct Quantity::Part {
  double weight;
  std::shared_ptr<const Atom> atom;
};

struct Quantity::Sum {
  // In the order of their atoms' hashes.
  std::vector<Part> parts;
  uint64_t hash = 0;
  uint64_t terms = 0;
  uint64_t serial = 0;
  bool varies = false;
};

Quantity::Quantity(double constant) : offset_(Calculate(v1::Formula::ADD, constant, 0)) {}

Quantity Quantity::Argument(uint32_t position) { return FromAtom(Kind::kArgument, position); }
Quantity Quantity::GlobalSize(uint32_t dimension) { return FromAtom(Kind::kGlobalSize, dimension); }
Quantity Quantity::LocalSize(uint32_t dimension) { return FromAtom(Kind::kLocalSize, dimension); }
Quantity Quantity::Index(const Quantity& count) {
  return FromAtom(Kind::kMean, 0, (count - 1) * 0.5);
}

Quantity Quantity::Unknown() {
  static uint64_t last_serial = 0;
  return FromAtom(Kind::kUnknown, ++last_serial);
}

Quantity Quantity::Apply(v1::Formula::Operator operation, const Quantity& left,
                         const Quantity& right) {
  const auto simplified = [&]() -> Quantity {
    if (!left.sum_ && !right.sum_) return Calculate(operation, left.offset_, right.offset_);
    if (operation == v1::Formula::ADD) return left.Plus(right);
    if (operation == v1::Formula::SUBTRACT) return left.Plus(right.Times(-1));
    if (operation == v1::Formula::MULTIPLY && !left.sum_) return right.Times(left.offset_);
    if (operation == v1::Formula::MULTIPLY && !right.sum_) return left.Times(right.offset_);
    if (operation == v1::Formula::DIVIDE && right.constant() == 1) return left;
    return FromAtom(Kind::kOperation, operation, left, right);
  };
  return simplified().Guessed(left.guessed_ || right.guessed_);
}

Quantity Quantity::Otherwise(double guess) const {
  return serial() == 0 ? *this : FromAtom(Kind::kOtherwise, 0, *this, guess).Guessed(guessed_);
}

Quantity Quantity::Guessed(bool guessed) const {
  Quantity marked = *this;
  marked.guessed_ |= guessed;
  return marked;
}

Quantity Quantity::Substitute(const Substitution& substitution) const {
  if (substitution.empty() || serial() < substitution.begin()->first) return *this;
  Quantity result = offset_;
  for (const auto& [weight, atom] : parts()) {
    const auto found =
        atom->kind == Kind::kUnknown ? substitution.find(atom->index) : substitution.end();
    result = result + weight * (found != substitution.end()
                                    ? found->second
                                    : atom->With(atom->left.Substitute(substitution),
                                                 atom->right.Substitute(substitution)));
  }
  return result.Guessed(guessed_);
}

std::optional<Quantity> Quantity::Slope(uint64_t serial) const {
  Quantity result;
  if (this->serial() < serial) return result;
  for (const auto& [weight, atom] : parts()) {
    const std::optional<Quantity> slope = atom->Slope(serial);
    if (!slope) return std::nullopt;
    result = result + weight * *slope;
  }
  return result.Guessed(guessed_);
}

std::optional<Quantity> Quantity::Resolve() const {
  Quantity result = offset_;
  for (const auto& [weight, atom] : parts()) {
    const std::optional<Quantity> resolved = atom->Resolve();
    if (!resolved) return std::nullopt;
    result = result + weight * *resolved;
  }
  return result.Guessed(guessed_);
}

void Quantity::AppendTo(v1::Formula& formula) const {
  bool begun = offset_ != 0 || !sum_;
  if (begun) formula.add_terms()->set_constant(offset_);
  for (const auto& [weight, atom] : parts()) {
    atom->AppendTo(formula);
    if (weight != 1) {
      formula.add_terms()->set_constant(weight);
      formula.add_terms()->set_apply(v1::Formula::MULTIPLY);
    }
    if (begun) formula.add_terms()->set_apply(v1::Formula::ADD);
    begun = true;
  }
}

std::optional<double> Quantity::constant() const {
  if (sum_) return std::nullopt;
  return offset_;
}

bool Quantity::varies() const { return sum_ && sum_->varies; }
uint64_t Quantity::serial() const { return sum_ ? sum_->serial : 0; }
uint64_t Quantity::terms() const { return sum_ ? sum_->terms + (offset_ != 0 ? 1 : -1) : 1; }

Quantity Quantity::FromAtom(Kind kind, uint64_t index, const Quantity& left,
                            const Quantity& right) {
  const uint64_t hash = llvm::hash_combine(kind, index, left.hash(), right.hash());
  return FromParts(0, {{1, std::make_shared<Atom>(Atom{kind, index, left, right, hash})}});
}

Quantity Quantity::FromParts(double offset, std::vector<Part> parts) {
  Quantity result = offset;
  std::erase_if(parts, [](const Part& part) { return part.weight == 0; });
  if (parts.empty()) return result;
  const auto sum = std::make_shared<Sum>();
  for (const auto& [weight, atom] : parts) {
    const bool unknown = atom->kind == Kind::kUnknown;
    const bool leaf = atom->kind <= Kind::kUnknown;
    sum->hash = llvm::hash_combine(sum->hash, std::bit_cast<uint64_t>(weight), atom->hash);
    sum->terms += (weight != 1 ? 4 : 2) + (leaf ? 0 : atom->left.terms() + atom->right.terms());
    sum->serial = std::max(
        {sum->serial, unknown ? atom->index : 0, atom->left.serial(), atom->right.serial()});
    sum->varies |=
        unknown || atom->kind == Kind::kMean || atom->left.varies() || atom->right.varies();
  }
  sum->parts = std::move(parts);
  result.sum_ = sum;
  return result;
}

Quantity Quantity::Plus(const Quantity& other) const {
  Quantity result = offset_ + other.offset_;
  if (!sum_ || !other.sum_) {
    result.sum_ = sum_ ? sum_ : other.sum_;
    return result;
  }
  std::vector<Part> merged = parts();
  for (const Part& part : other.parts()) {
    const auto place = std::partition_point(merged.begin(), merged.end(), [&](const Part& earlier) {
      return earlier.atom->hash < part.atom->hash;
    });
    if (place == merged.end() || place->atom->hash != part.atom->hash) {
      merged.insert(place, part);
    } else {
      place->weight = Calculate(v1::Formula::ADD, place->weight, part.weight);
    }
  }
  return FromParts(result.offset_, std::move(merged));
}

Quantity Quantity::Times(double factor) const {
  if (factor == 1) return *this;
  std::vector<Part> scaled = parts();
  for (Part& part : scaled) part.weight = Calculate(v1::Formula::MULTIPLY, part.weight, factor);
  return FromParts(offset_ * factor, std::move(scaled));
}

const std::vector<Quantity::Part>& Quantity::parts() const {
  static const std::vector<Part> kNone;
  return sum_ ? sum_->parts : kNone;
}

uint64_t Quantity::hash() const {
  return llvm::hash_combine(std::bit_cast<uint64_t>(offset_), sum_ ? sum_->hash : 0);
}

}  // namespace encke::kernels::cost
