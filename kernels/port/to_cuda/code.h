// The text of a C++ expression.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels::to_cuda {

struct Code {
  // The outermost operator, from the tightest. Among infix operators the source's own parentheses
  // are enough, since C and C++ rank them alike.
  enum Binding { kPostfix, kPrefix, kInfix, kComma };

  std::string text;
  Binding binding = kPostfix;

  // In parentheses, if it binds more loosely than `loosest`.
  std::string Within(Binding loosest) const { return binding > loosest ? "(" + text + ")" : text; }
};

inline Code CallOf(const std::string& callee, const std::vector<std::string>& arguments) {
  return {absl::StrCat(callee, "(", absl::StrJoin(arguments, ", "), ")")};
}

inline Code CastOf(const std::string& type, const Code& operand) {
  return {absl::StrCat("(", type, ")", operand.Within(Code::kPrefix)), Code::kPrefix};
}

}  // namespace encke::kernels::to_cuda
