// The text of a generated C++ expression, and how tightly it binds.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels::to_cuda {

struct Code {
  // The precedence of the outermost operator, tightest first. All infix operators share one level:
  // C and C++ rank them alike, so the source's own parentheses are enough.
  enum Precedence { kPostfix, kPrefix, kInfix, kComma };

  std::string text;
  Precedence precedence = kPostfix;

  // Returns the text as an operand, in parentheses if it binds more loosely than `loosest`.
  std::string As(Precedence loosest) const {
    return precedence > loosest ? "(" + text + ")" : text;
  }
};

inline Code CallOf(const std::string& callee, const std::vector<std::string>& arguments) {
  return {absl::StrCat(callee, "(", absl::StrJoin(arguments, ", "), ")")};
}

inline Code CastOf(const std::string& type, const Code& operand) {
  return {absl::StrCat("(", type, ")", operand.As(Code::kPrefix)), Code::kPrefix};
}

}  // namespace encke::kernels::to_cuda
