// Calls of the source's functions and of OpenCL's.
#include <algorithm>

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

// For vloadN, vstoreN and their kin for halves.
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

// Without what C does to the variable arguments of a function.
const clang::Expr& Unpromoted(const clang::Expr& argument) {
  const auto* cast = llvm::dyn_cast<clang::ImplicitCastExpr>(&argument);
  const bool widened = cast != nullptr && cast->getCastKind() == clang::CK_FloatingCast &&
                       cast->getType()->isSpecificBuiltinType(clang::BuiltinType::Double);
  return widened ? *cast->getSubExpr() : argument;
}

}  // namespace

Code Printer::Call(const clang::CallExpr& call) {
  const clang::FunctionDecl* function = call.getDirectCallee();
  if (function == nullptr) return Refuse("a block");
  const std::string name = function->getNameAsString();
  const clang::FunctionDecl* definition = function->getDefinition();
  std::optional<std::string> callee;
  if (definition != nullptr && definition->getBody() != nullptr) {
    callee = FunctionName(*definition);
  } else if (name == "printf") {
    return PrintfCall(call);
  } else if (!IsBuiltIn(*function)) {
    return Refuse("a call of " + name + ", which the source does not define,");
  } else if (name == "barrier" || name == "work_group_barrier" || name.ends_with("mem_fence")) {
    return Synchronise(call, name);
  } else if (function->getBuiltinID() == clang::Builtin::BI__builtin_expect) {
    return {Exact(*call.getArg(0)).Within(Code::kPrefix), Code::kPrefix};
  } else if (function->getBuiltinID() != 0) {
    // INFINITY and HUGE_VAL are such calls.
    if (std::optional<Code> value = Fold(call)) return *std::move(value);
  } else {
    callee = BuiltIn(*function);
  }
  if (!callee) return Refuse(DescribeFunction(name));

  const bool overloaded = definition == nullptr && !name.starts_with("get_");
  std::vector<std::string> arguments;
  for (const clang::Expr* argument : call.arguments()) {
    arguments.push_back(overloaded ? Argument(*argument)
                                   : Expression(*argument).Within(Code::kInfix));
  }
  return CallOf(*callee, arguments);
}

std::optional<std::string> Printer::BuiltIn(const clang::FunctionDecl& function) {
  std::string name = function.getNameAsString();
  if (name.starts_with("atom_")) name.replace(0, 4, "atomic");
  if (name == "async_work_group_strided_copy") {
    const clang::QualType target = function.getParamDecl(0)->getType()->getPointeeType();
    const bool to_local = target.getAddressSpace() == clang::LangAS::opencl_local;
    return absl::StrCat("cl::", name, to_local ? "<true>" : "<false>");
  }
  if (name == "dot" && !function.getReturnType()->isRealFloatingType()) return std::nullopt;
  if (std::optional<std::string> callee = LoadOrStore(name)) return callee;
  if (HasSupport(name)) return "cl::" + name;

  std::vector<Shape> parameters;
  for (const clang::ParmVarDecl* parameter : function.parameters()) {
    const std::optional<Shape> shape = FindShape(parameter->getType());
    if (!shape) return std::nullopt;
    parameters.push_back(*shape);
  }
  const std::optional<Shape> result = FindShape(function.getReturnType());
  return result ? printed_.library.BuiltIn(name, *result, parameters) : std::nullopt;
}

Code Printer::Synchronise(const clang::CallExpr& call, const std::string& name) {
  if (call.getNumArgs() != 1) return Refuse("a barrier with a memory scope");
  const clang::Expr& flags = *call.getArg(0);
  const std::optional<llvm::APSInt> known = flags.getIntegerConstantExpr(context_);
  // OpenCL promises order only within a group, but kernels rely on a global fence between groups.
  const char* function = name.ends_with("barrier")        ? "__syncthreads()"
                         : known && *known == kLocalFence ? "__threadfence_block()"
                                                          : "__threadfence()";
  if (known) return {function};
  return {absl::StrCat("(", CastOf("void", Expression(flags)).text, ", ", function, ")")};
}

// The call goes through a function, so that a vector is evaluated once for all of its lanes.
Code Printer::PrintfCall(const clang::CallExpr& call) {
  const clang::Expr* first = call.getNumArgs() > 0 ? call.getArg(0)->IgnoreParenCasts() : nullptr;
  const auto* format = llvm::dyn_cast_or_null<clang::StringLiteral>(first);
  if (format == nullptr || format->getCharByteWidth() != 1) {
    return Refuse("a printf whose format is not a literal");
  }
  std::vector<PrintArgument> described;
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (unsigned at = 1; at < call.getNumArgs(); ++at) {
    const clang::Expr& argument = Unpromoted(*call.getArg(at));
    const clang::QualType type = argument.getType().getUnqualifiedType();
    arguments.push_back(Argument(argument));
    described.push_back({absl::StrCat("a", at)});
    if (!type->isPointerType()) described.back().shape = ShapeOf(type);
    parameters.push_back(type->isPointerType() ? "const volatile void* " + described.back().name
                                               : Declare(type, described.back().name));
  }
  const absl::StatusOr<std::string> printing = PrintCall(format->getBytes().str(), described);
  if (!printing.ok()) return Refuse(std::string(printing.status().message()));
  return CallOf(printed_.library.Print(parameters, *printing), arguments);
}

}  // namespace encke::kernels::to_cuda
