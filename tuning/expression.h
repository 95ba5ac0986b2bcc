// Arithmetic on tuning parameters, as in TILE*UNROLL<=64 or ceil(1000/TILE)*TILE.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace encke::tuning {

// The operators and their precedence are C's, but numbers are real, so 3/2 is 1.5.
class Expression {
 public:
  static absl::StatusOr<Expression> Parse(absl::string_view text,
                                          std::span<const std::string> names);

  // `values` are in the order of `names`. A comparison gives 0 or 1. It may be infinite or NaN.
  double Evaluate(std::span<const double> values) const;
  bool Uses(size_t parameter) const;
  const std::string& text() const { return text_; }

 private:
  class Parser;
  // In postfix order. A term is a function of the last two values, a parameter or a constant.
  struct Term {
    double (*apply)(double, double) = nullptr;
    int parameter = -1;
    double constant = 0;
  };

  std::string text_;
  std::vector<Term> terms_;
};

// Splits X,Y,Z at the commas that are not in brackets.
std::vector<std::string> SplitExpressions(absl::string_view text);

}  // namespace encke::tuning
