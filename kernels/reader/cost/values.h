// Symbolic values of expressions and variables, and the effect of C's operators on them.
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

// Ordered from cheap to expensive. Local, shared, private and constant memory count as on chip.
enum class MemorySpace { kRegister, kOnChip, kGlobal };

// A condition that holds while `margin` is above zero or, with `either_sign`, is not zero.
struct Bound {
  Quantity margin = Quantity::Unknown();
  bool integral = true;
  bool either_sign = false;
};
using Bounds = std::vector<Bound>;

// Appends `more`. Beyond a small maximum, the excess is replaced by a single unknown bound.
void AddBounds(const Bounds& more, Bounds& bounds);

struct Condition {
  // The bounds that all hold while the condition is true, and while it is false.
  Bounds when_true = Bounds(1);
  Bounds when_false = Bounds(1);
  // The fraction of work-items that pass a test like `lane == 0`, or fail one like `lane != 0`.
  std::optional<Quantity> pass_fraction;
  std::optional<Quantity> fail_fraction;
};

struct Value {
  // For a pointer, this counts elements.
  Quantity number = Quantity::Unknown();
  MemorySpace points_to = MemorySpace::kGlobal;
  // For an lvalue: its memory space, and its variable if it is a whole variable in a register.
  MemorySpace lives_in = MemorySpace::kRegister;
  const clang::VarDecl* variable = nullptr;
  // Set for the result of a comparison or a logical operation.
  std::shared_ptr<const Condition> condition;

  // The value, if a compiler would fold it to a constant too.
  std::optional<double> folded() const {
    return number.guessed() ? std::nullopt : number.constant();
  }
};

// Replaces a quantity that has too many terms with an unknown.
Quantity UnknownIfLong(const Quantity& quantity);

// `integral` says that the operands are integers or pointers.
Quantity Arithmetic(clang::BinaryOperatorKind kind, const Quantity& left, const Quantity& right,
                    bool integral);
Value Compare(clang::BinaryOperatorKind kind, const Value& left, const Value& right, bool integral);
Condition ConditionOf(const Value& value);
Value Not(const Value& value);
Value And(const Value& left, const Value& right);
// Joins a branch's two values: as a minimum or maximum if the branch computes one, or as the mean.
Value Join(const Condition& condition, const Value& if_true, const Value& if_false);

// The variables in registers, with an undo log so that both arms of a branch start from one state.
class Variables {
 public:
  using Changes = llvm::MapVector<const clang::VarDecl*, Value>;

  const Value* Find(const clang::VarDecl* variable) const;
  void Declare(const clang::VarDecl* variable, const Value& value);
  void Assign(const clang::VarDecl* variable, Value value);
  // Keeps only `points_to` of the variable's old value.
  void Assign(const clang::VarDecl* variable, const Quantity& number);

  size_t Mark() const { return history_.size(); }
  // Rolls back to the mark, and returns the latest values of the variables assigned since.
  Changes Undo(size_t mark);

 private:
  std::unordered_map<const clang::VarDecl*, Value> values_;
  std::vector<std::pair<const clang::VarDecl*, Value>> history_;
};

}  // namespace encke::kernels::cost
