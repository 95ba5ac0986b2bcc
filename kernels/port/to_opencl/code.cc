#include "kernels/port/to_opencl/code.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels::to_opencl {
namespace {

Prec PrecedenceOf(absl::string_view op) {
  static const std::map<absl::string_view, Prec> kOperators = {
      {"||", Prec::kOr},       {"&&", Prec::kAnd},      {"|", Prec::kBitOr},
      {"^", Prec::kBitXor},    {"&", Prec::kBitAnd},    {"==", Prec::kEquality},
      {"!=", Prec::kEquality}, {"<", Prec::kRelation},  {">", Prec::kRelation},
      {"<=", Prec::kRelation}, {">=", Prec::kRelation}, {"<<", Prec::kShift},
      {">>", Prec::kShift},    {"+", Prec::kSum},       {"-", Prec::kSum},
      {"*", Prec::kProduct},   {"/", Prec::kProduct},   {"%", Prec::kProduct}};
  const auto found = kOperators.find(op);
  return found != kOperators.end() ? found->second : Prec::kAssignment;
}

}  // namespace

std::string Code::As(Prec needed) const {
  return prec < needed ? absl::StrCat("(", text, ")") : text;
}

Code Named(std::string name, Slot space, const Slots& contents) {
  Code lvalue{.text = std::move(name), .slots = {space}};
  lvalue.slots.insert(lvalue.slots.end(), contents.begin(), contents.end());
  return lvalue;
}

Code Loaded(Code lvalue) {
  return {std::move(lvalue.text), lvalue.prec, Slots(lvalue.slots.begin() + 1, lvalue.slots.end())};
}

Code Dereferenced(const Code& pointer) {
  if (!pointer.target.empty()) return {pointer.target, Prec::kPostfix, pointer.slots};
  return {"*" + pointer.As(Prec::kUnary), Prec::kUnary, pointer.slots, pointer.text, pointer.prec};
}

Code AddressOf(const Code& lvalue) {
  if (!lvalue.address.empty()) return {lvalue.address, lvalue.address_prec, lvalue.slots};
  const std::string target = lvalue.As(Prec::kPostfix);
  return {.text = "&" + target, .prec = Prec::kUnary, .slots = lvalue.slots, .target = target};
}

Code MemberOf(const Code& whole, absl::string_view name) {
  if (whole.address.empty()) return {absl::StrCat(whole.As(Prec::kPostfix), ".", name)};
  return {absl::StrCat(AddressOf(whole).As(Prec::kPostfix), "->", name)};
}

Code Prefixed(absl::string_view op, const Code& operand) {
  // Two minus signs must not run together.
  const bool merges = !operand.text.empty() && operand.text.front() == op.back() && op != "!";
  return {absl::StrCat(op, operand.As(merges ? Prec::kPostfix : Prec::kUnary)), Prec::kUnary};
}

Code CastOf(absl::string_view type, const Code& operand) {
  return {absl::StrCat("(", type, ")", operand.As(Prec::kUnary)), Prec::kUnary};
}

Code Infix(const Code& left, absl::string_view op, const Code& right) {
  const Prec prec = PrecedenceOf(op);
  const bool assigns = prec == Prec::kAssignment;
  // Few readers know how the bitwise operators rank among the others.
  const bool obscure = prec == Prec::kShift || (prec >= Prec::kBitOr && prec <= Prec::kBitAnd);
  const Prec tighter = obscure ? Prec::kUnary : static_cast<Prec>(static_cast<int>(prec) + 1);
  return {absl::StrCat(left.As(assigns             ? Prec::kUnary
                               : left.prec == prec ? prec
                                                   : tighter),
                       " ", op, " ", right.As(assigns ? prec : tighter)),
          prec};
}

Code Ternary(const Code& condition, const Code& yes, const Code& no) {
  return {absl::StrCat(condition.As(Prec::kOr), " ? ", yes.As(Prec::kConditional), " : ",
                       no.As(Prec::kConditional)),
          Prec::kConditional, yes.slots};
}

Code CallOf(absl::string_view function, const std::vector<Code>& arguments) {
  const auto append = [](std::string* text, const Code& argument) {
    *text += argument.As(Prec::kAssignment);
  };
  return {absl::StrCat(function, "(", absl::StrJoin(arguments, ", ", append), ")")};
}

Code Sequence(const Steps& steps, Code value) {
  std::vector<absl::string_view> parts;
  for (const Code& step : steps) {
    if (!step.text.empty()) parts.emplace_back(step.text);
  }
  if (parts.empty()) return value;
  if (!value.text.empty()) parts.emplace_back(value.text);
  return {absl::StrJoin(parts, ", "), Prec::kComma, std::move(value.slots)};
}

}  // namespace encke::kernels::to_opencl
