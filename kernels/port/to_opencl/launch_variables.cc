#include "kernels/port/to_opencl/launch_variables.h"

#include "absl/strings/str_join.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

bool Widens(const clang::CastExpr& cast) {
  const auto* builtin = cast.getType()->getAs<clang::BuiltinType>();
  constexpr clang::BuiltinType::Kind kWide[] = {clang::BuiltinType::Long, clang::BuiltinType::ULong,
                                                clang::BuiltinType::LongLong,
                                                clang::BuiltinType::ULongLong};
  return cast.getCastKind() == clang::CK_IntegralCast && builtin != nullptr &&
         llvm::is_contained(kWide, builtin->getKind());
}

const clang::BinaryOperator* AsOperation(const Expr& expression, clang::BinaryOperatorKind kind) {
  const auto* operation = dyn_cast<clang::BinaryOperator>(&Stripped(expression));
  return operation != nullptr && operation->getOpcode() == kind ? operation : nullptr;
}

}  // namespace

const clang::ValueDecl* LaunchVariable(const Expr& lvalue) {
  const auto* ref = dyn_cast<clang::DeclRefExpr>(&Stripped(lvalue));
  const clang::ValueDecl* named = ref != nullptr ? ref->getDecl() : nullptr;
  return named != nullptr && IsBuiltIn(*named) && LaunchQuery(named->getNameAsString()) != nullptr
             ? named
             : nullptr;
}

std::optional<LaunchPart> LaunchPartOf(const Expr& expression) {
  const Expr& inner = Stripped(expression);
  if (const auto* cast = dyn_cast<clang::CastExpr>(&inner)) {
    const bool keeps = cast->getCastKind() == clang::CK_LValueToRValue || Widens(*cast);
    return keeps ? LaunchPartOf(*cast->getSubExpr()) : std::nullopt;
  }
  const auto* member = dyn_cast<clang::MemberExpr>(&inner);
  const clang::ValueDecl* variable =
      member != nullptr ? LaunchVariable(*member->getBase()) : nullptr;
  const auto* field =
      variable != nullptr ? dyn_cast<clang::FieldDecl>(member->getMemberDecl()) : nullptr;
  if (field == nullptr) return std::nullopt;
  return LaunchPart{variable->getNameAsString(), field->getFieldIndex()};
}

std::optional<unsigned> GlobalIndexAxis(const Expr& expression) {
  const clang::BinaryOperator* sum = AsOperation(expression, clang::BO_Add);
  if (sum == nullptr) return std::nullopt;
  for (const auto& [first, second] :
       {std::pair(sum->getLHS(), sum->getRHS()), std::pair(sum->getRHS(), sum->getLHS())}) {
    const clang::BinaryOperator* product = AsOperation(*first, clang::BO_Mul);
    const std::optional<LaunchPart> thread = LaunchPartOf(*second);
    if (product == nullptr || !thread || thread->variable != "threadIdx") continue;
    const std::array factors = {LaunchPartOf(*product->getLHS()), LaunchPartOf(*product->getRHS())};
    if (llvm::is_contained(factors, LaunchPart{"blockIdx", thread->axis}) &&
        llvm::is_contained(factors, LaunchPart{"blockDim", thread->axis})) {
      return thread->axis;
    }
  }
  return std::nullopt;
}

Code ExpressionPrinter::LaunchValue(const LaunchPart& part) {
  const bool loops = unit_.analysis().loops_threads;
  if (loops && part.variable == "threadIdx") return unit_.ThreadAxis(part.axis, instance_.hidden);
  const char* query =
      loops && part.variable == "blockDim" ? kBlockSide : LaunchQuery(part.variable);
  return CallOf(query, {{absl::StrCat(part.axis)}});
}

// Intel's compiler vectorises only if it sees the global id, and no unsigned value that is widened.
std::optional<Code> ExpressionPrinter::LaunchArithmetic(const Expr& expression) {
  const auto* cast = dyn_cast<clang::CastExpr>(&expression);
  const bool widens = cast != nullptr && Widens(*cast);
  const auto as_result = [&](const Code& value) {
    return CastOf(types_.Scalar(expression.getType()), value);
  };
  if (const auto part = LaunchPartOf(expression); part && widens)
    return as_result(LaunchValue(*part));
  const Expr& index = widens ? *cast->getSubExpr() : expression;
  const std::optional<unsigned> axis = GlobalIndexAxis(index);
  if (!axis || unit_.analysis().loops_threads) return std::nullopt;
  const Code id = CallOf("get_global_id", {{absl::StrCat(*axis)}});
  return as_result(
      widens && context_.getTypeSize(index.getType()) == 32 ? CastOf(types_.Index(), id) : id);
}

Code ExpressionPrinter::LaunchVector(QualType type, llvm::StringRef variable) {
  std::vector<std::string> axes;
  for (const unsigned axis : {0, 1, 2})
    axes.push_back(CastOf("uint", LaunchValue({variable.str(), axis})).text);
  return {
      absl::StrCat("(", types_.DeclareMutable(type, "", {}), "){", absl::StrJoin(axes, ", "), "}")};
}

}  // namespace encke::kernels::to_opencl
