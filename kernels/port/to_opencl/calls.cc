// ExpressionPrinter: calls of the source's own functions, and of CUDA's built-ins.
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr char kBarrierInExpression[] =
    "a barrier or a warp's operation within this kind of expression, which some threads may skip,";

// OpenCL's suffix for a conversion such as __float2int_rn.
std::optional<std::string> RoundingOf(llvm::StringRef name) {
  static const std::map<llvm::StringRef, const char*> kModes = {
      {"rn", "_rte"}, {"rz", "_rtz"}, {"ru", "_rtp"}, {"rd", "_rtn"}};
  const auto found = kModes.find(name.rsplit('_').second);
  if (found == kModes.end() || !name.contains('2')) return std::nullopt;
  return found->second;
}

// Such overloads in the prelude take any numbers, and convert them to the type of their result.
bool IsVariadicTemplate(const clang::FunctionDecl& function) {
  const clang::FunctionDecl* pattern = function.getTemplateInstantiationPattern(false);
  return pattern != nullptr && llvm::any_of(pattern->parameters(), [](const auto* parameter) {
           return parameter->isParameterPack();
         });
}

// Substitutes the arguments into a pattern that is a function's name or an expression.
Code Apply(const std::string& pattern, const std::vector<Code>& arguments) {
  if (!absl::StrContains(pattern, '(')) return CallOf(pattern, arguments);
  std::vector<std::pair<std::string, std::string>> values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string mark = absl::StrCat("$", i);
    const size_t at = pattern.find(mark);
    const bool listed = at != std::string::npos && absl::StrContains(",)", pattern[at + 2]) &&
                        (pattern[at - 1] == '(' || pattern[at - 2] == ',');
    values.emplace_back(mark, arguments[i].As(listed ? Prec::kAssignment : Prec::kUnary));
  }
  return {absl::StrReplaceAll(pattern, values)};
}

}  // namespace

std::vector<Code> ExpressionPrinter::Arguments(const Exprs& expressions, Steps& steps,
                                               bool only_reads) {
  return Operands(expressions, steps, [&](const Expr& argument) {
    // Pass a copy, whose space is known, since the result of min or max may be in either of two.
    const QualType type = argument.getType();
    const bool copies = only_reads && argument.isGLValue() && type->isArithmeticType() &&
                        (isa<clang::CallExpr, clang::ConditionalOperator>(Stripped(argument)) ||
                         NamedConstant(argument));
    if (!copies) return Operand(argument);
    const Code lvalue = Temporary(type, {});
    return Sequence({Infix(lvalue, "=", Load(argument))}, AddressOf(lvalue));
  });
}

Code ExpressionPrinter::Invoke(Specialization spec, std::vector<Code> arguments) {
  if (in_live_block_ && effects_.Of(*spec.function).has_barrier) Refuse(kBarrierInExpression);
  for (const Code& argument : arguments) spec.operands.push_back(argument.slots);
  const Instance& instance = unit_.Instantiate(spec);
  for (const size_t index : instance.hidden) {
    instance_.hidden.insert(index);
    arguments.push_back({unit_.HiddenName(index)});
  }
  Code result = CallOf(instance.name, arguments);
  result.slots = instance.result;
  return result;
}

Code ExpressionPrinter::Call(const clang::CallExpr& call, bool by_value) {
  const clang::FunctionDecl* callee = CalleeOf(call);
  if (callee == nullptr) Refuse("a call through a pointer");
  if (callee->isConstexpr() || callee->getBuiltinID() != 0) {
    if (const auto value = Evaluated(context_, call); value && (call.isPRValue() || by_value)) {
      return Number(call, *value);
    }
  }
  const auto* method = dyn_cast<clang::CXXMethodDecl>(callee);
  if (method != nullptr && method->isVirtual()) Refuse("a virtual call");
  if (IsIntrinsic(*callee)) return Intrinsic(call, *callee);
  if (!callee->hasBody()) Refuse("the undefined function " + callee->getNameAsString());
  if (callee->isVariadic()) Refuse("a function with a variable number of arguments");
  Steps steps;
  // A static function may be named through an object.
  const auto* member = dyn_cast<clang::MemberExpr>(call.getCallee()->IgnoreParenImpCasts());
  if (member != nullptr && method != nullptr && method->isStatic()) {
    steps.push_back(Discard(*member->getBase()));
  }
  Exprs operands = OperandsOf(call);
  const auto* written = dyn_cast<clang::CXXOperatorCallExpr>(&call);
  const bool right_first = written != nullptr && written->isAssignmentOp();
  if (right_first) std::ranges::reverse(operands);
  const bool only_reads = !effects_.Of(call).writes_memory && (by_value || call.isPRValue()) &&
                          types_.SlotCount(call.getType()) == 0;
  std::vector<Code> arguments = Arguments(operands, steps, only_reads);
  if (right_first) std::ranges::reverse(arguments);
  return Sequence(steps, Invoke({.function = callee, .by_value = by_value}, arguments));
}

Code ExpressionPrinter::RecordFault() {
  return CallOf("atomic_cmpxchg",
                {unit_.FaultLine(instance_.hidden), {"0"}, {absl::StrCat(diag_.Line())}});
}

// Compares the handle with that of each texture among the kernel's arguments.
Code ExpressionPrinter::TextureQuery(const clang::CallExpr& call) {
  const std::vector<TranslationUnit::Texture> textures = unit_.Textures(instance_.hidden);
  if (textures.empty()) Refuse("a texture or surface object that is not among the arguments");
  const bool of_layout = call.getType()->isRecordType();
  const Code handle = RValue(*call.getArg(0));
  Code chosen = {of_layout ? absl::StrCat("(", types_.Declare(call.getType(), "", {}), "){0}")
                           : "0"};
  for (const auto& [texels, layout] : llvm::reverse(textures)) {
    chosen = Ternary(Infix(handle, "==", MemberOf(layout, "handle")), of_layout ? layout : texels,
                     chosen);
  }
  return chosen;
}

// OpenCL 1.2 orders memory only within a group. On a CPU, an atomic operation orders it for all.
Code ExpressionPrinter::Fence(const std::string& name) {
  diag_.Need("coherent_memory", name);
  constexpr char kBody[] = R"({
  mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  atomic_cmpxchg(any, 0, 0);
  mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
})";
  return CallOf(unit_.Helper("fence", "void", "(__global int* any)", kBody),
                {unit_.FaultLine(instance_.hidden)});
}

Code ExpressionPrinter::Intrinsic(const clang::CallExpr& call, const clang::FunctionDecl& callee) {
  const std::string name = callee.getNameAsString();
  if (effects_.Of(callee).has_barrier) {
    if (in_live_block_) Refuse(kBarrierInExpression);
    Steps steps;
    const std::vector<Code> arguments = Arguments(OperandsOf(call), steps);
    return Sequence(steps, Collective(name, arguments, {"true"}));
  }
  if (name.starts_with("__encke_") && name.ends_with("_of")) return TextureQuery(call);
  if (name == "__threadfence" || name == "__threadfence_system") return Fence(name);
  if (callee.isCXXClassMember()) Refuse("the function " + callee.getQualifiedNameAsString());
  if (name == "printf") Refuse("the result of printf");
  if (name == "__trap" || name == "__assert_fail") return CastOf("void", RecordFault());
  if (name == "__builtin_expect") return RValue(*call.getArg(0));
  if (name == "__builtin_assume" || name == "__builtin_unreachable") return {};
  if (name == "__assert_holds") {
    const Code holds = Condition(*call.getArg(0));
    return CastOf("void", Infix(holds, "||", RecordFault()));
  }
  const QualType type = call.getType();
  if (name.starts_with("make_") && type->isRecordType()) {
    Steps steps;
    const Code list = CallOf("", Arguments(OperandsOf(call), steps));
    return Sequence(steps, {absl::StrCat("(", types_.DeclareMutable(type, "", {}), "){",
                                         list.text.substr(1, list.text.size() - 2), "}")});
  }
  const std::optional<std::string> rounding = RoundingOf(name);
  if (rounding && call.getNumArgs() == 1 && type->isArithmeticType()) {
    const QualType from = call.getArg(0)->getType();
    const Code value = RValue(*call.getArg(0));
    if (type->isIntegerType()) return Convert(value, from, type, *rounding);
    return CallOf(absl::StrCat("convert_", types_.Scalar(type), *rounding), {value});
  }
  return MappedBuiltIn(call, name);
}

Code ExpressionPrinter::MappedBuiltIn(const clang::CallExpr& call, const std::string& name) {
  const bool promotes = IsVariadicTemplate(*call.getDirectCallee());
  const auto type_of = [&](const Expr& argument) {
    return promotes ? call.getType() : argument.getType();
  };
  QualType first = call.getNumArgs() > 0 ? type_of(*call.getArg(0)) : context_.VoidTy;
  if (first->isPointerType()) first = first->getPointeeType();
  const TypeKind kind = first->isRealFloatingType() ? TypeKind::kReal
                        : first->isIntegerType()    ? TypeKind::kInteger
                                                    : TypeKind::kAny;
  const std::optional<std::string> pattern = FindPattern(name, kind);
  if (!pattern) Refuse(DescribeMissing(name));
  Steps steps;
  std::vector<Code> arguments = Operands(OperandsOf(call), steps, [&](const Expr& argument) {
    return Convert(RValue(argument), argument.getType(), type_of(argument));
  });
  // The C library's memcpy and memset return a pointer, which their patterns do not.
  const QualType result = call.getType()->isPointerType() && pattern->starts_with('{')
                              ? QualType(context_.VoidTy)
                              : call.getType();
  Placeholders values{kind != TypeKind::kAny ? types_.Scalar(first) : "",
                      types_.DeclareMutable(result, "", Unknowns(result))};
  std::vector<std::string> parameters;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Slots& slots = arguments[i].slots;
    if (slots.size() > 1) Refuse("a pointer to a pointer, given to " + name);
    parameters.push_back(types_.Declare(type_of(*call.getArg(i)), std::string(1, 'a' + i), slots));
    const std::string space = slots.empty() ? "" : inference_.Qualifier(slots[0]);
    if (i < 2 && !space.empty()) (i == 0 ? values.space : values.second_space) = space + " ";
  }
  if (name.starts_with("atomic")) {
    const uint64_t bits = context_.getTypeSize(first);
    if (bits < 32) Refuse(absl::StrCat(name, " on ", bits, " bits"));
    if (values.space.empty()) Refuse(name + " on a thread's own memory");
    if (bits == 64) diag_.Need("int64_atomics", name + " on 64 bits");
    static const std::set<std::string> kExtended = {"atom_min", "atom_max", "atom_and", "atom_or",
                                                    "atom_xor"};
    if (kExtended.contains(Expand(*pattern, values))) {
      diag_.Need("cl_khr_int64_extended_atomics", name + " on 64 bits");
    }
  }
  const std::string text = Expand(*pattern, values);
  if (!text.starts_with('{')) return Sequence(steps, Apply(text, arguments));
  const std::string helper = unit_.Helper(llvm::StringRef(name).ltrim('_').str(), values.result,
                                          "(" + absl::StrJoin(parameters, ", ") + ")", text);
  return Sequence(steps, CallOf(helper, arguments));
}

}  // namespace encke::kernels::to_opencl
