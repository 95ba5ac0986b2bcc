#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"

namespace encke::kernels::to_opencl {
namespace {

// It must not branch on the condition: PoCL 3.1 then miscompiles the loops that call it.
constexpr char kCountBody[] = R"({
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if ((get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0) *tally = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(tally, condition);
  barrier(CLK_LOCAL_MEM_FENCE);
  return *tally;
})";
constexpr char kBlockSize[] = "(uint)(get_local_size(0) * get_local_size(1) * get_local_size(2))";
constexpr char kThreadRank[] =
    "(uint)((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + "
    "get_local_id(0))";

// OpenCL's suffix for a conversion such as __float2int_rn.
std::optional<std::string> RoundingOf(llvm::StringRef name) {
  static const std::map<llvm::StringRef, const char*> kModes = {
      {"rn", "_rte"}, {"rz", "_rtz"}, {"ru", "_rtp"}, {"rd", "_rtn"}};
  const auto found = kModes.find(name.rsplit('_').second);
  if (found == kModes.end() || !name.contains('2')) return std::nullopt;
  return found->second;
}

// The prelude has overloads that take any numbers, and mean them as the type of their result.
bool TakesAnything(const clang::FunctionDecl& function) {
  const clang::FunctionDecl* pattern = function.getTemplateInstantiationPattern(false);
  return pattern != nullptr && llvm::any_of(pattern->parameters(), [](const auto* parameter) {
           return parameter->isParameterPack();
         });
}

// Gives an expression's or a function's recipe its arguments.
Code Apply(const std::string& recipe, const std::vector<Code>& arguments) {
  if (!absl::StrContains(recipe, '(')) return Called(recipe, arguments);
  std::vector<std::pair<std::string, std::string>> marks;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string mark = absl::StrCat("$", i);
    const size_t at = recipe.find(mark);
    const bool listed = at != std::string::npos && absl::StrContains(",)", recipe[at + 2]) &&
                        (recipe[at - 1] == '(' || recipe[at - 2] == ',');
    marks.emplace_back(mark, arguments[i].As(listed ? Binds::kAssignment : Binds::kUnary));
  }
  return {absl::StrReplaceAll(recipe, marks)};
}

}  // namespace

std::vector<Code> Body::Arguments(const Exprs& expressions, Steps& steps, bool only_reads) {
  return Operands(expressions, steps, [&](const Expr& argument) {
    // A copy is in a known space, where the result of a min or max may be in either of two.
    const QualType type = argument.getType();
    const bool copies = only_reads && argument.isGLValue() && type->isArithmeticType() &&
                        (llvm::isa<clang::CallExpr, clang::ConditionalOperator>(Bare(argument)) ||
                         NamedConstant(argument));
    if (!copies) return Operand(argument);
    const Code place = Temporary(type, {});
    return After({Infix(place, "=", Load(argument))}, AddressOf(place));
  });
}

Code Body::Invoke(Request request, std::vector<Code> arguments) {
  if (guard_ != nullptr && effects_.Of(*request.function).waits) {
    Refuse("a barrier within an expression, after some threads have returned,");
  }
  for (const Code& argument : arguments) request.operands.push_back(argument.slots);
  const Instance& instance = unit_.Instantiate(request);
  if (request.guarded) arguments.push_back({live_});
  for (const size_t index : instance.passed) {
    instance_.passed.insert(index);
    arguments.push_back({unit_.PassedName(index)});
  }
  Code result = Called(instance.name, arguments);
  result.slots = instance.result;
  return result;
}

Code Body::Call(const clang::CallExpr& call, bool by_value) {
  if (const auto found = made_.find(&call); found != made_.end()) return found->second;
  const clang::FunctionDecl* callee = CalleeOf(call);
  if (callee == nullptr) Refuse("a call through a pointer");
  if (callee->isConstexpr() || callee->getBuiltinID() != 0) {
    if (const auto value = Evaluated(context_, call); value && (call.isPRValue() || by_value)) {
      return Number(call, *value);
    }
  }
  const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(callee);
  if (method != nullptr && method->isVirtual()) Refuse("a virtual call");
  if (IsPrimitive(*callee)) return Primitive(call, *callee);
  if (!callee->hasBody()) Refuse("the undefined function " + callee->getNameAsString());
  if (callee->isVariadic()) Refuse("a function with a variable number of arguments");
  Steps steps;
  // A static function may be named through an object.
  const auto* member = llvm::dyn_cast<clang::MemberExpr>(call.getCallee()->IgnoreParenImpCasts());
  if (member != nullptr && method != nullptr && method->isStatic()) {
    steps.push_back(Discard(*member->getBase()));
  }
  Exprs operands = OperandsOf(call);
  const auto* written = llvm::dyn_cast<clang::CXXOperatorCallExpr>(&call);
  const bool right_first = written != nullptr && written->isAssignmentOp();
  if (right_first) std::ranges::reverse(operands);
  const bool only_reads = !effects_.Of(call).writes_memory && (by_value || call.isPRValue()) &&
                          types_.SlotCount(call.getType()) == 0;
  std::vector<Code> arguments = Arguments(operands, steps, only_reads);
  if (right_first) std::ranges::reverse(arguments);
  return After(steps, Invoke({.function = callee, .by_value = by_value}, arguments));
}

Code Body::LaunchVector(QualType type, llvm::StringRef variable) {
  std::vector<std::string> axes;
  for (const int axis : {0, 1, 2}) {
    axes.push_back(absl::StrCat("(uint)", LaunchQuery(variable.str()), "(", axis, ")"));
  }
  return {
      absl::StrCat("(", types_.DeclareMutable(type, "", {}), "){", absl::StrJoin(axes, ", "), "}")};
}

Code Body::Count(const Code& condition) {
  return Called(unit_.Helper("count", "int", "(bool condition, __local int* tally)", kCountBody),
                {condition, unit_.Tally(instance_.passed)});
}

Code Body::Fail() {
  return Called("atomic_cmpxchg",
                {unit_.Fault(instance_.passed), {"0"}, {absl::StrCat(site_.Line())}});
}

// Only this_thread_block is ported of the functions that make a group, so every group is the block.
Code Body::GroupQuery(const clang::CallExpr& call, const std::string& name) {
  static const std::map<std::string, const char*> kVectors = {{"thread_index", "threadIdx"},
                                                              {"group_index", "blockIdx"},
                                                              {"group_dim", "blockDim"},
                                                              {"dim_threads", "blockDim"}};
  if (name == "this_thread_block") {
    return {absl::StrCat("(", types_.DeclareMutable(call.getType(), "", {}), "){0}")};
  }
  const Exprs operands = OperandsOf(call);
  if (operands.size() != 1) Refuse(DescribeMissing(name));
  // Printing the group refuses one that is not the block.
  const Code group = Operand(*operands[0]);
  const Steps steps = {effects_.Of(*operands[0]).Changes() ? CastTo("void", group) : Code()};
  if (name == "sync") return After(steps, {*FindRecipe("__syncthreads", Family::kAny)});
  if (name == "thread_rank") return After(steps, {kThreadRank, Binds::kUnary});
  if (name == "size" || name == "num_threads") return After(steps, {kBlockSize, Binds::kUnary});
  if (!kVectors.contains(name)) Refuse(DescribeMissing(name));
  return After(steps, LaunchVector(call.getType(), kVectors.at(name)));
}

Code Body::Primitive(const clang::CallExpr& call, const clang::FunctionDecl& callee) {
  const std::string name = callee.getNameAsString();
  if (guard_ != nullptr && effects_.Of(callee).waits) {
    Refuse("a barrier within an expression, after some threads have returned,");
  }
  if (llvm::StringRef(callee.getQualifiedNameAsString()).starts_with("cooperative_groups::")) {
    return GroupQuery(call, name);
  }
  if (callee.isCXXClassMember()) Refuse("the function " + callee.getQualifiedNameAsString());
  if (name == "printf") Refuse("the result of printf");
  if (name == "__trap") return CastTo("void", Fail());
  if (name == "__builtin_expect") return Value(*call.getArg(0));
  if (name == "__builtin_assume" || name == "__builtin_unreachable") return {};
  if (name == "__assert_holds") {
    const Code holds = Condition(*call.getArg(0));
    return CastTo("void", Infix(holds, "||", Fail()));
  }
  if (name == "__syncthreads_count") return Count(Value(*call.getArg(0)));
  if (name == "__syncthreads_or") return Infix(Count(Value(*call.getArg(0))), "!=", {"0"});
  if (name == "__syncthreads_and") {
    return Infix(Count(Prefixed("!", Value(*call.getArg(0)))), "==", {"0"});
  }
  const QualType type = call.getType();
  if (name.starts_with("make_") && type->isRecordType()) {
    Steps steps;
    const Code list = Called("", Arguments(OperandsOf(call), steps));
    return After(steps, {absl::StrCat("(", types_.DeclareMutable(type, "", {}), "){",
                                      list.text.substr(1, list.text.size() - 2), "}")});
  }
  const std::optional<std::string> rounding = RoundingOf(name);
  if (rounding && call.getNumArgs() == 1 && type->isArithmeticType()) {
    const QualType from = call.getArg(0)->getType();
    const Code value = Value(*call.getArg(0));
    if (type->isIntegerType()) return Convert(value, from, type, *rounding);
    return Called(absl::StrCat("convert_", types_.Scalar(type), *rounding), {value});
  }
  return FromLibrary(call, name);
}

Code Body::FromLibrary(const clang::CallExpr& call, const std::string& name) {
  const bool lenient = TakesAnything(*call.getDirectCallee());
  const auto type_of = [&](const Expr& argument) {
    return lenient ? call.getType() : argument.getType();
  };
  QualType first = call.getNumArgs() > 0 ? type_of(*call.getArg(0)) : context_.VoidTy;
  if (first->isPointerType()) first = first->getPointeeType();
  const Family family = first->isRealFloatingType() ? Family::kReal
                        : first->isIntegerType()    ? Family::kInteger
                                                    : Family::kAny;
  const std::optional<std::string> recipe = FindRecipe(name, family);
  if (!recipe) Refuse(DescribeMissing(name));
  Steps steps;
  std::vector<Code> arguments = Operands(OperandsOf(call), steps, [&](const Expr& argument) {
    return Convert(Value(argument), argument.getType(), type_of(argument));
  });
  Marks marks{family != Family::kAny ? types_.Scalar(first) : "",
              types_.DeclareMutable(call.getType(), "", Unknowns(call.getType()))};
  std::vector<std::string> parameters;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Slots& slots = arguments[i].slots;
    if (slots.size() > 1) Refuse("a pointer to a pointer, given to " + name);
    parameters.push_back(types_.Declare(type_of(*call.getArg(i)), std::string(1, 'a' + i), slots));
    const std::string space = slots.empty() ? "" : inference_.Qualifier(slots[0]);
    if (i < 2 && !space.empty()) (i == 0 ? marks.space : marks.second_space) = space + " ";
  }
  if (name.starts_with("atomic")) {
    const uint64_t bits = context_.getTypeSize(first);
    if (bits < 32) Refuse(absl::StrCat(name, " on ", bits, " bits"));
    if (marks.space.empty()) Refuse(name + " on a thread's own memory");
    if (bits == 64) site_.Need("int64_atomics", name + " on 64 bits");
    static const std::set<std::string> kExtended = {"atom_min", "atom_max", "atom_and", "atom_or",
                                                    "atom_xor"};
    if (kExtended.contains(Expand(*recipe, marks))) {
      site_.Need("cl_khr_int64_extended_atomics", name + " on 64 bits");
    }
  }
  const std::string text = Expand(*recipe, marks);
  if (!text.starts_with('{')) return After(steps, Apply(text, arguments));
  const std::string helper = unit_.Helper(llvm::StringRef(name).ltrim('_').str(), marks.result,
                                          "(" + absl::StrJoin(parameters, ", ") + ")", text);
  return After(steps, Called(helper, arguments));
}

}  // namespace encke::kernels::to_opencl
