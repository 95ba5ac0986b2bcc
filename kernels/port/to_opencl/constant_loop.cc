#include "kernels/port/to_opencl/constant_loop.h"

#include "kernels/port/to_opencl/constants.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr int kMaxConstantRounds = 256;
// From 0 to this, every type of 32 bits or more computes alike.
constexpr int64_t kMaxCounter = 1 << 20;

std::optional<int64_t> SmallConstant(const clang::ASTContext& context, const Expr* expression) {
  const auto value = expression != nullptr ? Evaluated(context, *expression) : std::nullopt;
  if (!value || !value->isInt() || value->getInt().isNegative() ||
      value->getInt().ugt(kMaxCounter)) {
    return std::nullopt;
  }
  return value->getInt().getExtValue();
}

bool NamesVariable(const Expr* expression, const clang::VarDecl& variable) {
  const auto* ref = expression != nullptr
                        ? dyn_cast<clang::DeclRefExpr>(expression->IgnoreParenImpCasts())
                        : nullptr;
  return ref != nullptr && ref->getDecl() == &variable;
}

// Unset for any other operator.
std::optional<int64_t> ApplyOperator(clang::BinaryOperatorKind kind, int64_t left, int64_t right) {
  switch (kind) {
    case clang::BO_LT:
      return left < right;
    case clang::BO_LE:
      return left <= right;
    case clang::BO_GT:
      return left > right;
    case clang::BO_GE:
      return left >= right;
    case clang::BO_NE:
      return left != right;
    case clang::BO_AddAssign:
      return left + right;
    case clang::BO_SubAssign:
      return left - right;
    case clang::BO_MulAssign:
      return left * right;
    case clang::BO_DivAssign:
      return right > 0 ? std::optional(left / right) : std::nullopt;
    case clang::BO_ShlAssign:
      return right < 32 ? std::optional(left << right) : std::nullopt;
    case clang::BO_ShrAssign:
      return right < 32 ? std::optional(left >> right) : std::nullopt;
    default:
      return std::nullopt;
  }
}

// Evaluates `counter OP constant`, an increment or a decrement.
std::optional<int64_t> WithCounter(const clang::ASTContext& context, const Expr& expression,
                                   const clang::VarDecl& counter, int64_t value) {
  const Expr& inner = Stripped(expression);
  if (const auto* unary = dyn_cast<clang::UnaryOperator>(&inner)) {
    if (!NamesVariable(TargetOf(inner), counter)) return std::nullopt;
    return value + (unary->isIncrementOp() ? 1 : -1);
  }
  const auto* binary = dyn_cast<clang::BinaryOperator>(&inner);
  if (binary == nullptr || !NamesVariable(binary->getLHS(), counter)) return std::nullopt;
  const std::optional<int64_t> right = SmallConstant(context, binary->getRHS());
  return right ? ApplyOperator(binary->getOpcode(), value, *right) : std::nullopt;
}

}  // namespace

bool IsConstantLoop(const clang::ASTContext& context, Effects& effects, const Loop& loop) {
  if (loop.tests_last) return SmallConstant(context, loop.condition) == 0;
  const std::vector<const clang::VarDecl*> declared =
      VariablesOf(loop.setup.size() == 1 ? loop.setup[0] : nullptr);
  if (declared.size() != 1 || loop.condition == nullptr || loop.step == nullptr) return false;
  const clang::VarDecl& counter = *declared[0];
  if (!counter.getType()->isIntegerType() || context.getTypeSize(counter.getType()) < 32 ||
      effects.Escapes(&counter) || effects.Of(*loop.body).writes.contains(&counter) ||
      TargetOf(Stripped(*loop.step)) == nullptr || effects.Of(*loop.condition).Writes()) {
    return false;
  }
  std::optional<int64_t> value = SmallConstant(context, counter.getInit());
  for (int round = 0; round <= kMaxConstantRounds; ++round) {
    if (!value || *value < 0 || *value > kMaxCounter) return false;
    const std::optional<int64_t> goes_on = WithCounter(context, *loop.condition, counter, *value);
    if (goes_on != 1) return goes_on.has_value();
    value = WithCounter(context, *loop.step, counter, *value);
  }
  return false;
}

}  // namespace encke::kernels::to_opencl
