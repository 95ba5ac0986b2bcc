// Printer: reading and writing the lanes of vectors.
#include <numeric>

#include "kernels/port/to_cuda/printer.h"

namespace encke::kernels::to_cuda {
namespace {

std::string LaneTemplate(const char* function, const std::vector<uint32_t>& lanes) {
  return absl::StrCat("cl::", function, "<", absl::StrJoin(lanes, ", "), ">");
}

}  // namespace

// An expression that is not a swizzle counts as a selection of all its lanes.
Printer::Swizzle Printer::SwizzleOf(const Expr& expression) {
  const auto* access = dyn_cast<clang::ExtVectorElementExpr>(expression.IgnoreParens());
  if (access == nullptr) {
    const bool pointer = expression.getType()->isPointerType();
    const QualType type = pointer ? expression.getType()->getPointeeType() : expression.getType();
    Swizzle whole{Expression(expression), std::vector<uint32_t>(types_.Numeric(type).lanes),
                  type.isVolatileQualified()};
    if (pointer) whole.vector = {"*" + whole.vector.As(Code::kPrefix), Code::kPrefix};
    std::iota(whole.lanes.begin(), whole.lanes.end(), 0);
    return whole;
  }
  Swizzle swizzle = SwizzleOf(*access->getBase());
  llvm::SmallVector<uint32_t, 16> chosen;
  access->getEncodedElementAccess(chosen);
  // On three lanes, .hi and .odd refer to a fourth lane. Only a whole vector has one, as padding.
  const bool padded = !isa<clang::ExtVectorElementExpr>(access->getBase()->IgnoreParens());
  for (uint32_t& lane : chosen) {
    if (lane < swizzle.lanes.size()) {
      lane = swizzle.lanes[lane];
    } else if (!padded) {
      Refuse("the fourth lane of a swizzle of three");
    }
  }
  swizzle.lanes.assign(chosen.begin(), chosen.end());
  return swizzle;
}

Code Printer::ReadSwizzle(const Swizzle& swizzle) {
  if (swizzle.lanes.size() == 1) {
    return {absl::StrCat(swizzle.vector.As(Code::kPostfix), ".s[", swizzle.lanes[0], "]")};
  }
  return CallOf(LaneTemplate(swizzle.is_volatile ? "volatile_lanes" : "lanes", swizzle.lanes),
                {swizzle.vector.As(Code::kInfix)});
}

// C++ cannot copy a volatile struct, and the port's vectors are structs.
Code Printer::Load(const Expr& source) {
  if (source.getType().isVolatileQualified()) {
    if (source.getType()->isVectorType()) return ReadSwizzle(SwizzleOf(source));
    if (source.getType()->isRecordType()) Refuse("a copy of a volatile struct");
  }
  return Expression(source);
}

// `symbol` is the operator before the equals sign, if any, and `numeric` is the type of `value`.
Code Printer::AssignVector(const Expr& target, const std::string& symbol, NumericType numeric,
                           const Code& value) {
  const NumericType result = types_.Numeric(target.getType());
  if (!isa<clang::ExtVectorElementExpr>(target.IgnoreParens()) &&
      !target.getType().isVolatileQualified()) {
    if (!symbol.empty()) result_.overloads.CompoundAssignment(symbol, result, numeric);
    return {absl::StrCat(Expression(target).text, " ", symbol, "= ", value.text), Code::kInfix};
  }
  Swizzle swizzle = SwizzleOf(target);
  const std::string set = LaneTemplate("set_lanes", swizzle.lanes);
  const std::string vector = swizzle.vector.As(Code::kInfix);
  if (symbol.empty()) return CallOf(set, {vector, value.As(Code::kInfix)});

  result_.overloads.Operator(symbol, result, {result, numeric});
  // The lambda evaluates the target once, and reads it only after the value has been evaluated.
  swizzle.vector = {"encke_target"};
  const Code update = CallOf(
      set, {"encke_target", absl::StrCat(ReadSwizzle(swizzle).text, " ", symbol, " encke_value")});
  return CallOf(absl::StrCat("[](auto& encke_target, ", numeric.Name(), " encke_value) { return ",
                             update.text, "; }"),
                {vector, value.As(Code::kInfix)});
}

Code Printer::StepVector(const clang::UnaryOperator& step) {
  const NumericType numeric = types_.Numeric(step.getType());
  if (numeric.real()) Refuse("++ or -- on a vector of reals");
  const Code one = CallOf(absl::StrCat("cl::splat<", numeric.lanes, ">"),
                          {CastOf(numeric.Lane().Name(), {"1"}).text});
  const std::string stepped =
      AssignVector(*step.getSubExpr(), step.isIncrementOp() ? "+" : "-", numeric, one)
          .As(Code::kPostfix);
  if (step.isPrefix()) return {stepped};
  // Lanes wrap, so the opposite step gives the old value.
  const std::string back = step.isIncrementOp() ? "-" : "+";
  result_.overloads.Operator(back, numeric, {numeric, numeric});
  return {absl::StrCat("(", stepped, " ", back, " ", one.text, ")")};
}

}  // namespace encke::kernels::to_cuda
