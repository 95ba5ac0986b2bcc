#include "tuning/expression.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace encke::tuning {
namespace {

// This bounds the nesting, the stack, and the time to evaluate a whole space.
constexpr size_t kMaxExpressionBytes = 256;

struct Operator {
  absl::string_view spelling;
  int precedence;
  double (*apply)(double, double);
};

struct Function {
  absl::string_view spelling;
  int arguments;
  double (*apply)(double, double);
};

double Truth(bool value) { return value ? 1 : 0; }

// A spelling comes before those that it begins with.
constexpr std::array<Operator, 13> kOperators = {{
    {"||", 1, [](double a, double b) { return Truth(a != 0 || b != 0); }},
    {"&&", 2, [](double a, double b) { return Truth(a != 0 && b != 0); }},
    {"==", 3, [](double a, double b) { return Truth(a == b); }},
    {"!=", 3, [](double a, double b) { return Truth(a != b); }},
    {"<=", 4, [](double a, double b) { return Truth(a <= b); }},
    {">=", 4, [](double a, double b) { return Truth(a >= b); }},
    {"<", 4, [](double a, double b) { return Truth(a < b); }},
    {">", 4, [](double a, double b) { return Truth(a > b); }},
    {"+", 5, [](double a, double b) { return a + b; }},
    {"-", 5, [](double a, double b) { return a - b; }},
    {"*", 6, [](double a, double b) { return a * b; }},
    {"/", 6, [](double a, double b) { return a / b; }},
    {"%", 6, [](double a, double b) { return a - b * std::trunc(a / b); }},
}};
constexpr std::array<Function, 4> kFunctions = {{
    {"min", 2, [](double a, double b) { return std::min(a, b); }},
    {"max", 2, [](double a, double b) { return std::max(a, b); }},
    {"ceil", 1, [](double a, double) { return std::ceil(a); }},
    {"floor", 1, [](double a, double) { return std::floor(a); }},
}};

}  // namespace

class Expression::Parser {
 public:
  Parser(absl::string_view text, std::span<const std::string> names, std::vector<Term>& terms)
      : rest_(text), names_(names), terms_(terms) {}

  absl::Status ParseAll() {
    ENCKE_TRY(ParseFrom(1));
    return rest_.empty() ? absl::OkStatus() : Expected("an operator such as *, <=, == or &&");
  }

 private:
  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::Status Expected(absl::string_view what) const {
    return Invalid(what, " is missing ",
                   rest_.empty() ? "at the end" : absl::StrCat("before '", Printable(rest_), "'"));
  }

  absl::Status ParseFrom(int precedence) {
    ENCKE_TRY(ParseOperand());
    while (true) {
      const auto* const found = std::ranges::find_if(kOperators, [&](const Operator& each) {
        return each.precedence >= precedence && Take(each.spelling);
      });
      if (found == kOperators.end()) return absl::OkStatus();
      ENCKE_TRY(ParseFrom(found->precedence + 1));
      terms_.push_back({.apply = found->apply});
    }
  }

  absl::Status ParseOperand() {
    if (Take("(")) {
      ENCKE_TRY(ParseFrom(1));
      return Take(")") ? absl::OkStatus() : Expected("a )");
    }
    // -x is 0-x, and !x is 0==x.
    for (const auto& [sign, as] : {std::pair("-", "-"), std::pair("!", "==")}) {
      if (!Take(sign)) continue;
      terms_.emplace_back();
      ENCKE_TRY(ParseOperand());
      terms_.push_back({.apply = std::ranges::find(kOperators, as, &Operator::spelling)->apply});
      return absl::OkStatus();
    }
    const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, in_word));
    if (word.empty()) return Expected("a number or a parameter");
    rest_.remove_prefix(word.size());
    return ParseWord(word);
  }

  absl::Status ParseWord(const std::string& word) {
    if (double number = 0; absl::ascii_isdigit(word[0]) && absl::SimpleAtod(word, &number)) {
      terms_.push_back({.constant = number});
      return absl::OkStatus();
    }
    if (const auto name = std::ranges::find(names_, word); name != names_.end()) {
      terms_.push_back({.parameter = static_cast<int>(name - names_.begin())});
      return absl::OkStatus();
    }
    const auto* const function = std::ranges::find(kFunctions, word, &Function::spelling);
    if (function == kFunctions.end() || !Take("(")) {
      return Invalid(word, " is not one of the parameters to tune, which are ",
                     absl::StrJoin(names_, ", "));
    }
    ENCKE_TRY(ParseFrom(1));
    if (function->arguments == 1) {
      terms_.emplace_back();
    } else {
      ENCKE_TRY(Take(",") ? ParseFrom(1) : Expected("a comma"));
    }
    terms_.push_back({.apply = function->apply});
    return Take(")") ? absl::OkStatus() : Expected("a )");
  }

  absl::string_view rest_;
  const std::span<const std::string> names_;
  std::vector<Term>& terms_;
};

absl::StatusOr<Expression> Expression::Parse(absl::string_view text,
                                             std::span<const std::string> names) {
  if (text.size() > kMaxExpressionBytes) {
    return Invalid("an expression has at most ", kMaxExpressionBytes, " characters");
  }
  Expression expression;
  expression.text_ = std::string(absl::StripAsciiWhitespace(text));
  ENCKE_TRY(Annotate(Parser(expression.text_, names, expression.terms_).ParseAll(), "in '",
                     Printable(text), "'"));
  return expression;
}

double Expression::Evaluate(std::span<const double> values) const {
  std::array<double, kMaxExpressionBytes + 1> stack;
  stack[0] = 0;
  size_t depth = 0;
  for (const Term& term : terms_) {
    if (term.apply == nullptr) {
      stack[depth++] = term.parameter >= 0 ? values[term.parameter] : term.constant;
    } else {
      --depth;
      stack[depth - 1] = term.apply(stack[depth - 1], stack[depth]);
    }
  }
  return stack[0];
}

bool Expression::Uses(size_t parameter) const {
  return std::ranges::count(terms_, static_cast<int>(parameter), &Term::parameter) > 0;
}

std::vector<std::string> SplitExpressions(absl::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    if (c == '(') ++depth;
    if (c == ')') --depth;
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

}  // namespace encke::tuning
