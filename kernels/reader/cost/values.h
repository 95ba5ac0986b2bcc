// What is known of expressions and variables, and what C's operators make of it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "clang/AST/Decl.h"
#include "clang/AST/OperationKinds.h"
#include "kernels/reader/cost/quantity.h"
#include "llvm/ADT/MapVector.h"

namespace encke::kernels::cost {

// From cheap to dear. Local, shared, private and constant memory are near.
enum class Space { kRegister, kNear, kGlobal };

// Holds while the margin is above zero, or with `either_sign` while it is not zero.
struct Limit {
  Quantity margin = Quantity::Unknown();
  bool whole = true;
  bool either_sign = false;
};
using Limits = std::vector<Limit>;

// Past a few limits, the rest become one that is unknown.
void AddLimits(const Limits& more, Limits& limits);

struct Condition {
  // All of them hold as long as it is true, or false.
  Limits when_true = Limits(1);
  Limits when_false = Limits(1);
  // For a test such as `lane == 0` or `lane != 0`: the share of the few that pass, or fail.
  std::optional<Quantity> few_pass;
  std::optional<Quantity> few_fail;
};

struct Value {
  // For a pointer, in elements.
  Quantity number = Quantity::Unknown();
  Space points_to = Space::kGlobal;
  // For an lvalue: where it is, and which variable if it is the whole of one in a register.
  Space lives_in = Space::kRegister;
  const clang::VarDecl* variable = nullptr;
  // For a comparison or a logical operation.
  std::shared_ptr<const Condition> condition;

  // Set if a compiler would know it too.
  std::optional<double> fixed() const {
    return number.guessed() ? std::nullopt : number.constant();
  }
};

// An unknown in place of a quantity that has grown too long.
Quantity Brief(const Quantity& quantity);

// `whole` if the operands are integers or pointers.
Quantity Arithmetic(clang::BinaryOperatorKind kind, const Quantity& left, const Quantity& right,
                    bool whole);
Value Compare(clang::BinaryOperatorKind kind, const Value& left, const Value& right, bool whole);
Condition ConditionOf(const Value& value);
Value Not(const Value& value);
Value And(const Value& left, const Value& right);
// The value after a branch: a minimum or a maximum if that is what it does, or else the mean.
Value Either(const Condition& condition, const Value& if_true, const Value& if_false);

// The variables in registers, with a history so that both arms of a branch can start alike.
class Variables {
 public:
  using Changes = llvm::MapVector<const clang::VarDecl*, Value>;

  const Value* Find(const clang::VarDecl* variable) const;
  void Declare(const clang::VarDecl* variable, const Value& value);
  void Assign(const clang::VarDecl* variable, Value value);
  // It keeps only where it points.
  void Assign(const clang::VarDecl* variable, const Quantity& number);

  size_t Mark() const { return history_.size(); }
  // Returns the latest values of what was assigned since the mark.
  Changes Undo(size_t mark);

 private:
  std::unordered_map<const clang::VarDecl*, Value> values_;
  std::vector<std::pair<const clang::VarDecl*, Value>> history_;
};

}  // namespace encke::kernels::cost
