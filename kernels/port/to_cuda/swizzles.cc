// Reading and writing the lanes of vectors.
#include <numeric>

#include "kernels/port/to_cuda/printer.h"

namespace encke::kernels::to_cuda {
namespace {

std::string ForLanes(const char* function, const std::vector<uint32_t>& lanes) {
  return absl::StrCat("cl::", function, "<", absl::StrJoin(lanes, ", "), ">");
}

}  // namespace

// What is not a swizzle is all of its own lanes.
Printer::Swizzle Printer::SwizzleOf(const clang::Expr& expression) {
  const auto* access = llvm::dyn_cast<clang::ExtVectorElementExpr>(expression.IgnoreParens());
  if (access == nullptr) {
    const bool pointer = expression.getType()->isPointerType();
    const clang::QualType type =
        pointer ? expression.getType()->getPointeeType() : expression.getType();
    Swizzle whole{Expression(expression), std::vector<uint32_t>(ShapeOf(type).lanes),
                  type.isVolatileQualified()};
    if (pointer) whole.vector = {"*" + whole.vector.Within(Code::kPrefix), Code::kPrefix};
    std::iota(whole.lanes.begin(), whole.lanes.end(), 0);
    return whole;
  }
  Swizzle swizzle = SwizzleOf(*access->getBase());
  llvm::SmallVector<uint32_t, 16> chosen;
  access->getEncodedElementAccess(chosen);
  // The .hi and .odd of three lanes reach a fourth. In a whole vector, that is its padding.
  const bool padded = !llvm::isa<clang::ExtVectorElementExpr>(access->getBase()->IgnoreParens());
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

Code Printer::Read(const Swizzle& swizzle) {
  if (swizzle.lanes.size() == 1) {
    return {absl::StrCat(swizzle.vector.Within(Code::kPostfix), ".s[", swizzle.lanes[0], "]")};
  }
  return CallOf(ForLanes(swizzle.is_volatile ? "volatile_lanes" : "lanes", swizzle.lanes),
                {swizzle.vector.Within(Code::kInfix)});
}

// C++ cannot copy a volatile struct, which a vector is.
Code Printer::Load(const clang::Expr& source) {
  if (source.getType().isVolatileQualified()) {
    if (source.getType()->isVectorType()) return Read(SwizzleOf(source));
    if (source.getType()->isRecordType()) return Refuse("a copy of a volatile struct");
  }
  return Expression(source);
}

// `symbol` is what comes before the equals sign, and `shape` is that of `value`.
Code Printer::AssignVector(const clang::Expr& target, const std::string& symbol, Shape shape,
                           const Code& value) {
  const Shape result = ShapeOf(target.getType());
  if (!llvm::isa<clang::ExtVectorElementExpr>(target.IgnoreParens()) &&
      !target.getType().isVolatileQualified()) {
    if (!symbol.empty()) printed_.library.CompoundAssignment(symbol, result, shape);
    return {absl::StrCat(Expression(target).text, " ", symbol, "= ", value.text), Code::kInfix};
  }
  Swizzle swizzle = SwizzleOf(target);
  const std::string set = ForLanes("set_lanes", swizzle.lanes);
  const std::string vector = swizzle.vector.Within(Code::kInfix);
  if (symbol.empty()) return CallOf(set, {vector, value.Within(Code::kInfix)});

  printed_.library.Operator(symbol, result, {result, shape});
  // The target is evaluated once, and read only after the value has been.
  swizzle.vector = {"encke_target"};
  const Code update =
      CallOf(set, {"encke_target", absl::StrCat(Read(swizzle).text, " ", symbol, " encke_value")});
  return CallOf(absl::StrCat("[](auto& encke_target, ", shape.Name(), " encke_value) { return ",
                             update.text, "; }"),
                {vector, value.Within(Code::kInfix)});
}

Code Printer::StepVector(const clang::UnaryOperator& step) {
  const Shape shape = ShapeOf(step.getType());
  if (shape.real()) return Refuse("++ or -- on a vector of reals");
  const Code one = CallOf(absl::StrCat("cl::splat<", shape.lanes, ">"),
                          {CastOf(shape.Lane().Name(), {"1"}).text});
  const std::string stepped =
      AssignVector(*step.getSubExpr(), step.isIncrementOp() ? "+" : "-", shape, one)
          .Within(Code::kPostfix);
  if (step.isPrefix()) return {stepped};
  // Lanes wrap, so the opposite step gives the old value.
  const std::string back = step.isIncrementOp() ? "-" : "+";
  printed_.library.Operator(back, shape, {shape, shape});
  return {absl::StrCat("(", stepped, " ", back, " ", one.text, ")")};
}

}  // namespace encke::kernels::to_cuda
