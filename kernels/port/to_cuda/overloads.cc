#include "kernels/port/to_cuda/overloads.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/port/to_cuda/formulas.h"

namespace encke::kernels::to_cuda {
namespace {

std::string ParameterName(size_t position) { return {static_cast<char>('a' + position)}; }

std::string HeadOf(const std::string& name, NumericType result,
                   const std::vector<NumericType>& parameters) {
  std::vector<std::string> declared(parameters.size());
  for (size_t at = 0; at < parameters.size(); ++at) {
    declared[at] = parameters[at].Name() + " " + ParameterName(at);
  }
  return absl::StrCat(result.Name(), " ", name, "(", absl::StrJoin(declared, ", "), ")");
}

// Returns an expression for lane i of each parameter. A scalar stands for all lanes.
std::vector<std::string> LaneOfEach(const std::vector<NumericType>& parameters) {
  std::vector<std::string> lanes(parameters.size());
  for (size_t at = 0; at < parameters.size(); ++at) {
    lanes[at] = !parameters[at].vector() ? ParameterName(at)
                : parameters[at].pointer ? "&" + ParameterName(at) + "->s[i]"
                                         : ParameterName(at) + ".s[i]";
  }
  return lanes;
}

std::string LoopOver(NumericType result, const std::string& lane) {
  return absl::StrCat(result.Name(), " r{};\nfor (int i = 0; i < ", result.lanes,
                      "; ++i) r.s[i] = ", lane, ";\nr");
}

std::string OperationOnLane(const std::string& symbol, const std::vector<NumericType>& operands) {
  std::vector<std::string> lanes = LaneOfEach(operands);
  const NumericType left = operands[0];
  const auto among = [&](std::initializer_list<const char*> symbols) {
    return std::ranges::count(symbols, symbol) > 0;
  };
  if (!left.real() && among({"+", "-", "*", "<<"})) {
    lanes[0] = absl::StrCat("(", left.Wrapping().Name(), ")", lanes[0]);
  }
  if (among({"<<", ">>"})) lanes[1] = absl::StrCat("(", lanes[1], " & ", left.bits - 1, ")");
  const std::string plain =
      lanes.size() == 1 ? symbol + lanes[0] : absl::StrCat(lanes[0], " ", symbol, " ", lanes[1]);
  return among({"==", "!=", "<", ">", "<=", ">=", "&&", "||", "!"}) ? plain + " ? -1 : 0" : plain;
}

std::string NameForLane(const std::string& name, NumericType result) {
  if (name == "select") return "select_by_top_bit";
  if (!name.starts_with("convert_")) return name;
  return absl::StrReplaceAll(name, {{result.Name(), result.LaneName()}});
}

}  // namespace

std::optional<std::string> Overloads::BuiltIn(const std::string& name, NumericType result,
                                              const std::vector<NumericType>& parameters) {
  if (parameters.empty()) return std::nullopt;
  const std::string lane_name = result.vector() ? NameForLane(name, result) : name;
  std::vector<NumericType> lanes(parameters.size());
  std::ranges::transform(parameters, lanes.begin(), &NumericType::Lane);
  const std::optional<Formula> formula = FormulaOf(lane_name, result.Lane(), lanes[0]);
  if (!formula) return std::nullopt;

  std::string callee = formula->callee;
  if (callee.empty()) {
    const NumericType lane_result = formula->relational ? NumericType{} : result.Lane();
    Define(HeadOf(lane_name, lane_result, lanes), formula->body, functions_);
    callee = "cl::" + lane_name;
  }
  if (!result.vector()) return callee;
  const std::string lane = absl::StrCat(formula->relational ? "-" : "", callee, "(",
                                        absl::StrJoin(LaneOfEach(parameters), ", "), ")");
  Define(HeadOf(name, result, parameters), LoopOver(result, lane), functions_);
  return "cl::" + name;
}

void Overloads::Operator(const std::string& symbol, NumericType result,
                         const std::vector<NumericType>& operands) {
  Define(HeadOf("operator" + symbol, result, operands),
         LoopOver(result, OperationOnLane(symbol, operands)), operators_);
}

void Overloads::CompoundAssignment(const std::string& symbol, NumericType target,
                                   NumericType operand) {
  Operator(symbol, target, {target, operand});
  Define(absl::StrCat(target.Name(), " operator", symbol, "=(", target.Name(), "& a, ",
                      operand.Name(), " b)"),
         absl::StrCat("a = a ", symbol, " b"), operators_);
}

std::string Overloads::PrintfWrapper(const std::vector<std::string>& parameters,
                                     const std::string& call) {
  const std::string name = absl::StrCat("print_", ++printf_count_);
  // CUDA's printf returns the number of its arguments.
  Define(absl::StrCat("int ", name, "(", absl::StrJoin(parameters, ", "), ")"),
         absl::StrCat("const int printed = ", call, ";\nprinted < 0 ? -1 : 0"), functions_);
  return "cl::" + name;
}

// The last line of `body` is the result.
void Overloads::Define(const std::string& head, const std::string& body, std::string& section) {
  if (!defined_.insert(head).second) return;
  std::vector<std::string> lines = absl::StrSplit(body, '\n');
  lines.back() = absl::StrCat("return ", lines.back(), ";");
  absl::StrAppend(&section, "__device__ inline ", head,
                  lines.size() == 1 ? " { " + lines[0] + " }\n"
                                    : " {\n  " + absl::StrJoin(lines, "\n  ") + "\n}\n");
}

}  // namespace encke::kernels::to_cuda
