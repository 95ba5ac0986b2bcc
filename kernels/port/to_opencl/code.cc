#include "kernels/port/to_opencl/code.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels::to_opencl {
namespace {

Binds BindingOf(absl::string_view sign) {
  static const std::map<absl::string_view, Binds> kSigns = {
      {"||", Binds::kOr},       {"&&", Binds::kAnd},      {"|", Binds::kBitOr},
      {"^", Binds::kBitXor},    {"&", Binds::kBitAnd},    {"==", Binds::kEquality},
      {"!=", Binds::kEquality}, {"<", Binds::kRelation},  {">", Binds::kRelation},
      {"<=", Binds::kRelation}, {">=", Binds::kRelation}, {"<<", Binds::kShift},
      {">>", Binds::kShift},    {"+", Binds::kSum},       {"-", Binds::kSum},
      {"*", Binds::kProduct},   {"/", Binds::kProduct},   {"%", Binds::kProduct}};
  const auto found = kSigns.find(sign);
  return found != kSigns.end() ? found->second : Binds::kAssignment;
}

}  // namespace

std::string Code::As(Binds needed) const {
  return binds < needed ? absl::StrCat("(", text, ")") : text;
}

Code Named(std::string name, Slot home, const Slots& contents) {
  Code place{.text = std::move(name), .slots = {home}};
  place.slots.insert(place.slots.end(), contents.begin(), contents.end());
  return place;
}

Code Loaded(Code place) {
  return {std::move(place.text), place.binds, Slots(place.slots.begin() + 1, place.slots.end())};
}

Code Dereferenced(const Code& pointer) {
  if (!pointer.target.empty()) return {pointer.target, Binds::kPostfix, pointer.slots};
  return {"*" + pointer.As(Binds::kUnary), Binds::kUnary, pointer.slots, pointer.text,
          pointer.binds};
}

Code AddressOf(const Code& place) {
  if (!place.address.empty()) return {place.address, place.address_binds, place.slots};
  const std::string target = place.As(Binds::kPostfix);
  return {.text = "&" + target, .binds = Binds::kUnary, .slots = place.slots, .target = target};
}

Code MemberOf(const Code& whole, absl::string_view name) {
  if (whole.address.empty()) return {absl::StrCat(whole.As(Binds::kPostfix), ".", name)};
  return {absl::StrCat(AddressOf(whole).As(Binds::kPostfix), "->", name)};
}

Code Prefixed(absl::string_view sign, const Code& operand) {
  // Two minus signs must not run together.
  const bool merges = !operand.text.empty() && operand.text.front() == sign.back() && sign != "!";
  return {absl::StrCat(sign, operand.As(merges ? Binds::kPostfix : Binds::kUnary)), Binds::kUnary};
}

Code CastTo(absl::string_view type, const Code& operand) {
  return {absl::StrCat("(", type, ")", operand.As(Binds::kUnary)), Binds::kUnary};
}

Code Infix(const Code& left, absl::string_view sign, const Code& right) {
  const Binds binds = BindingOf(sign);
  const bool assigns = binds == Binds::kAssignment;
  // Few readers know how the bitwise operators rank among the others.
  const bool obscure =
      binds == Binds::kShift || (binds >= Binds::kBitOr && binds <= Binds::kBitAnd);
  const Binds tighter = obscure ? Binds::kUnary : static_cast<Binds>(static_cast<int>(binds) + 1);
  return {absl::StrCat(left.As(assigns               ? Binds::kUnary
                               : left.binds == binds ? binds
                                                     : tighter),
                       " ", sign, " ", right.As(assigns ? binds : tighter)),
          binds};
}

Code Choice(const Code& condition, const Code& yes, const Code& no) {
  return {absl::StrCat(condition.As(Binds::kOr), " ? ", yes.As(Binds::kConditional), " : ",
                       no.As(Binds::kConditional)),
          Binds::kConditional, yes.slots};
}

Code Called(absl::string_view function, const std::vector<Code>& arguments) {
  const auto append = [](std::string* text, const Code& argument) {
    *text += argument.As(Binds::kAssignment);
  };
  return {absl::StrCat(function, "(", absl::StrJoin(arguments, ", ", append), ")")};
}

Code After(const Steps& steps, Code value) {
  std::vector<absl::string_view> parts;
  for (const Code& step : steps) {
    if (!step.text.empty()) parts.emplace_back(step.text);
  }
  if (parts.empty()) return value;
  if (!value.text.empty()) parts.emplace_back(value.text);
  return {absl::StrJoin(parts, ", "), Binds::kComma, std::move(value.slots)};
}

}  // namespace encke::kernels::to_opencl
