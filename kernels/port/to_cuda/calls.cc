// Printer: calls of the source's own functions, and of OpenCL's built-ins.
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "clang/Basic/Builtins.h"
#include "kernels/port/to_cuda/printer.h"
#include "kernels/port/to_cuda/printf_format.h"
#include "kernels/port/to_cuda/support.h"
#include "kernels/reader/reach.h"

namespace encke::kernels::to_cuda {
namespace {

// The value of CLK_LOCAL_MEM_FENCE.
constexpr int kLocalFence = 1;

// Returns the helper for vloadN, vstoreN or one of their half variants, or else nullopt.
std::optional<std::string> LoadOrStore(absl::string_view name) {
  const bool load = absl::ConsumePrefix(&name, "vload");
  if (!load && !absl::ConsumePrefix(&name, "vstore")) return std::nullopt;
  const bool aligned = absl::ConsumePrefix(&name, "a");
  const bool halves = absl::ConsumePrefix(&name, "_half");
  std::string mode = "'e'";
  if (const size_t rounding = name.find("_rt"); rounding != absl::string_view::npos) {
    mode[1] = name.back();
    name = name.substr(0, rounding);
  }
  if (halves && name.empty()) return load ? "cl::vload_half" : "cl::vstore_half<" + mode + ">";
  int lanes = 0;
  if (!absl::SimpleAtoi(name, &lanes)) return std::nullopt;
  if (!halves) return absl::StrCat(load ? "cl::vload<" : "cl::vstore<", lanes, ">");
  const int stride = aligned && lanes == 3 ? 4 : lanes;
  return load ? absl::StrCat("cl::vload_halves<", lanes, ", ", stride, ">")
              : absl::StrCat("cl::vstore_halves<", mode, ", ", stride, ">");
}

std::string DescribeFunction(const std::string& name) {
  const auto has = [&](const char* part) { return absl::StrContains(name, part); };
  if (has("sub_group")) return "the sub-group function " + name;
  if (has("_image")) return "an image";
  if (has("_pipe")) return "a pipe";
  if (has("enqueue_") || has("ndrange_") || has("_queue")) return "device-side enqueue";
  return "the function " + name;
}

// Strips the promotion from float to double that C applies to a variadic argument.
const Expr& Unpromoted(const Expr& argument) {
  const auto* cast = dyn_cast<clang::ImplicitCastExpr>(&argument);
  const bool widened = cast != nullptr && cast->getCastKind() == clang::CK_FloatingCast &&
                       cast->getType()->isSpecificBuiltinType(clang::BuiltinType::Double);
  return widened ? *cast->getSubExpr() : argument;
}

}  // namespace

Code Printer::Call(const clang::CallExpr& call) {
  const clang::FunctionDecl* function = call.getDirectCallee();
  if (function == nullptr) Refuse("a block");
  const std::string name = function->getNameAsString();
  const clang::FunctionDecl* definition = function->getDefinition();
  std::optional<std::string> callee;
  if (definition != nullptr && definition->getBody() != nullptr) {
    callee = FunctionName(*definition);
  } else if (name == "printf") {
    return PrintfCall(call);
  } else if (!IsBuiltIn(*function)) {
    Refuse("a call of " + name + ", which the source does not define,");
  } else if (name == "barrier" || name == "work_group_barrier" || name.ends_with("mem_fence")) {
    return BarrierOrFence(call, name);
  } else if (function->getBuiltinID() == clang::Builtin::BI__builtin_expect) {
    return {ExactlyTyped(*call.getArg(0)).As(Code::kPrefix), Code::kPrefix};
  } else if (function->getBuiltinID() != 0) {
    // INFINITY and HUGE_VAL expand to calls of Clang's built-ins.
    if (std::optional<Code> value = Fold(call)) return *std::move(value);
  } else {
    callee = BuiltIn(*function);
  }
  if (!callee) Refuse(DescribeFunction(name));

  const bool overloaded = definition == nullptr && !name.starts_with("get_");
  std::vector<std::string> arguments;
  for (const Expr* argument : call.arguments()) {
    arguments.push_back(overloaded ? Argument(*argument) : Expression(*argument).As(Code::kInfix));
  }
  return CallOf(*callee, arguments);
}

std::optional<std::string> Printer::BuiltIn(const clang::FunctionDecl& function) {
  std::string name = function.getNameAsString();
  if (name.starts_with("atom_")) name.replace(0, 4, "atomic");
  if (name == "async_work_group_strided_copy") {
    const QualType target = function.getParamDecl(0)->getType()->getPointeeType();
    const bool to_local = target.getAddressSpace() == clang::LangAS::opencl_local;
    return absl::StrCat("cl::", name, to_local ? "<true>" : "<false>");
  }
  if (name == "dot" && !function.getReturnType()->isRealFloatingType()) return std::nullopt;
  if (std::optional<std::string> callee = LoadOrStore(name)) return callee;
  if (HasSupport(name)) return "cl::" + name;

  std::vector<NumericType> parameters;
  for (const clang::ParmVarDecl* parameter : function.parameters()) {
    const std::optional<NumericType> numeric = types_.FindNumeric(parameter->getType());
    if (!numeric) return std::nullopt;
    parameters.push_back(*numeric);
  }
  const std::optional<NumericType> result = types_.FindNumeric(function.getReturnType());
  return result ? result_.overloads.BuiltIn(name, *result, parameters) : std::nullopt;
}

Code Printer::BarrierOrFence(const clang::CallExpr& call, const std::string& name) {
  if (call.getNumArgs() != 1) Refuse("a barrier with a memory scope");
  const Expr& flags = *call.getArg(0);
  const std::optional<llvm::APSInt> known = flags.getIntegerConstantExpr(context_);
  // OpenCL promises order only within a group, but kernels rely on a global fence between groups.
  const char* function = name.ends_with("barrier")        ? "__syncthreads()"
                         : known && *known == kLocalFence ? "__threadfence_block()"
                                                          : "__threadfence()";
  if (known) return {function};
  return {absl::StrCat("(", CastOf("void", Expression(flags)).text, ", ", function, ")")};
}

// The call goes through a wrapper, so that a vector argument is evaluated once and not per lane.
Code Printer::PrintfCall(const clang::CallExpr& call) {
  const Expr* first = call.getNumArgs() > 0 ? call.getArg(0)->IgnoreParenCasts() : nullptr;
  const auto* format = llvm::dyn_cast_or_null<clang::StringLiteral>(first);
  if (format == nullptr || format->getCharByteWidth() != 1) {
    Refuse("a printf whose format is not a literal");
  }
  std::vector<PrintfArgument> described;
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (unsigned at = 1; at < call.getNumArgs(); ++at) {
    const Expr& argument = Unpromoted(*call.getArg(at));
    const QualType type = argument.getType().getUnqualifiedType();
    arguments.push_back(Argument(argument));
    described.push_back({absl::StrCat("a", at)});
    if (!type->isPointerType()) described.back().numeric = types_.Numeric(type);
    parameters.push_back(type->isPointerType() ? "const volatile void* " + described.back().name
                                               : types_.Declare(type, described.back().name));
  }
  const std::string printing = TranslatePrintf(diag_, format->getBytes(), described);
  return CallOf(result_.overloads.PrintfWrapper(parameters, printing), arguments);
}

}  // namespace encke::kernels::to_cuda
