#include "kernels/cost.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "kernels/scalars.h"

namespace encke::kernels {
namespace {

// Far more than any launch could execute, yet the sum or product of two cannot overflow.
constexpr double kHugeCount = 1e30;
// The group size that runtimes tend to choose, all along the first dimension.
constexpr uint64_t kAssumedGroupSize = 64;

double Clamped(double value) {
  return std::isnan(value) ? 0 : std::clamp(value, -kHugeCount, kHugeCount);
}

double GlobalSizeAlong(const v1::Launch& launch, uint32_t dimension) {
  return dimension < static_cast<uint32_t>(launch.global_size()) ? launch.global(dimension) : 1;
}

double LocalSizeAlong(const v1::Launch& launch, uint32_t dimension) {
  if (dimension < static_cast<uint32_t>(launch.local_size())) return launch.local(dimension);
  return dimension == 0 ? std::min<double>(GlobalSizeAlong(launch, 0), kAssumedGroupSize) : 1;
}

std::optional<double> OperandOf(const v1::Formula::Term& term, const v1::Signature& signature,
                                const v1::Call& call) {
  if (term.has_constant()) return term.constant();
  if (term.has_global_size()) return GlobalSizeAlong(call.launch(), term.global_size());
  if (term.has_local_size()) return LocalSizeAlong(call.launch(), term.local_size());
  const uint32_t count = std::min(call.bindings_size(), signature.parameters_size());
  if (!term.has_argument() || term.argument() >= count) return std::nullopt;
  return DecodeScalar(call.bindings(term.argument()).bytes(),
                      signature.parameters(term.argument()));
}

std::optional<double> Evaluate(const v1::Formula& formula, const v1::Signature& signature,
                               const v1::Call& call) {
  absl::InlinedVector<double, 64> stack;
  for (const v1::Formula::Term& term : formula.terms()) {
    if (!term.has_apply()) {
      const std::optional<double> operand = OperandOf(term, signature, call);
      if (!operand) return std::nullopt;
      stack.push_back(Clamped(*operand));
      continue;
    }
    const size_t operands = IsUnary(term.apply()) ? 1 : 2;
    if (stack.size() < operands || term.apply() == v1::Formula::OPERATOR_UNSPECIFIED ||
        !v1::Formula::Operator_IsValid(term.apply())) {
      return std::nullopt;
    }
    const double right = stack.back();
    if (operands == 2) stack.pop_back();
    stack.back() = Calculate(term.apply(), stack.back(), right);
  }
  if (stack.size() != 1) return std::nullopt;
  return stack.back();
}

}  // namespace

double Calculate(v1::Formula::Operator operation, double left, double right) {
  switch (operation) {
    case v1::Formula::ADD:
      return Clamped(left + right);
    case v1::Formula::SUBTRACT:
      return Clamped(left - right);
    case v1::Formula::MULTIPLY:
      return Clamped(left * right);
    case v1::Formula::DIVIDE:
      return right == 0 ? 0 : Clamped(left / right);
    case v1::Formula::MINIMUM:
      return Clamped(std::min(left, right));
    case v1::Formula::MAXIMUM:
      return Clamped(std::max(left, right));
    case v1::Formula::POWER:
      return left == 0 && right < 0 ? 0 : Clamped(std::pow(left, right));
    case v1::Formula::LOG2:
      return left > 0 ? Clamped(std::log2(left)) : 0;
    case v1::Formula::CEILING:
      return Clamped(std::ceil(left));
    case v1::Formula::FLOOR:
      return Clamped(std::floor(left));
    default:
      return 0;
  }
}

bool IsUnary(v1::Formula::Operator operation) {
  return operation == v1::Formula::LOG2 || operation == v1::Formula::CEILING ||
         operation == v1::Formula::FLOOR;
}

void BindCost(const v1::Signature& signature, v1::Call& call) {
  if (!signature.has_cost()) return;
  const v1::Cost& cost = signature.cost();
  const std::optional<double> operations = Evaluate(cost.operations(), signature, call);
  const std::optional<double> bytes = Evaluate(cost.traffic_bytes(), signature, call);
  v1::Workload& workload = *call.mutable_workload();
  const double items = workload.work_items();
  workload.set_operations(items * std::max(1.0, operations.value_or(0)));
  workload.set_traffic_bytes(items * std::max(0.0, bytes.value_or(0)));
  workload.set_guessed(cost.guessed() || !operations || !bytes);
}

}  // namespace encke::kernels
