// Printer: numeric constants, with exactly the values and types that they have in the source.
#include <charconv>

#include "absl/strings/ascii.h"
#include "clang/AST/ExprCXX.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/port/to_cuda/printer.h"

namespace encke::kernels::to_cuda {
namespace {

// The fewest digits that give the value back.
template <class Number>
std::string ShortestDigits(Number value) {
  char digits[32];
  std::string text(digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

Code WithSign(bool negative, const std::string& digits) {
  return negative ? Code{"-" + digits, Code::kPrefix} : Code{digits};
}

}  // namespace

Code Printer::Integer(const llvm::APSInt& value, clang::QualType type, bool hexadecimal) {
  if (type->isBooleanType()) return {value.isZero() ? "false" : "true"};
  if (context_.getTypeSize(type) > 64) {
    const bool negative = value.isNegative();
    if (negative ? value.getSignificantBits() > 64 : value.getActiveBits() > 64) {
      return Refuse("a constant of more than 64 bits");
    }
    return CastOf(Spell(type),
                  Integer(llvm::APSInt(value.extOrTrunc(64), !negative),
                          negative ? context_.LongTy : context_.UnsignedLongTy, hexadecimal));
  }
  const NumericType numeric = NumericTypeOf(type);
  const uint64_t magnitude =
      value.isNegative() ? 0 - static_cast<uint64_t>(value.getSExtValue()) : value.getZExtValue();
  const std::string digits =
      hexadecimal ? absl::StrCat("0x", absl::Hex(magnitude)) : absl::StrCat(magnitude);
  if (numeric.bits < 32) return CastOf(numeric.Name(), WithSign(value.isNegative(), digits));
  if (magnitude > numeric.Largest()) return {numeric.Minimum()};
  return WithSign(value.isNegative(),
                  absl::StrCat(digits, numeric.kind == NumericType::kSigned ? "" : "U",
                               numeric.bits == 64 ? "L" : ""));
}

Code Printer::Real(const llvm::APFloat& value, clang::QualType type) {
  const bool single = NumericTypeOf(type).bits == 32;
  if (!result_.refusal.empty()) return {};
  const llvm::APFloat magnitude = llvm::abs(value);
  const std::string suffix = single ? "f" : "";
  if (magnitude.isInfinity())
    return WithSign(value.isNegative(), "__builtin_huge_val" + suffix + "()");
  if (magnitude.isNaN()) return WithSign(value.isNegative(), "__builtin_nan" + suffix + "(\"\")");
  return WithSign(value.isNegative(), single ? ShortestDigits(magnitude.convertToFloat()) + suffix
                                             : ShortestDigits(magnitude.convertToDouble()));
}

Code Printer::Literal(const clang::Expr& literal) {
  if (const auto* integer = llvm::dyn_cast<clang::IntegerLiteral>(&literal)) {
    const clang::SourceManager& sources = context_.getSourceManager();
    const char* written =
        integer->getLocation().isValid() ? sources.getCharacterData(integer->getLocation()) : "";
    return Integer(llvm::APSInt(integer->getValue(), literal.getType()->isUnsignedIntegerType()),
                   literal.getType(), written[0] == '0' && absl::ascii_tolower(written[1]) == 'x');
  }
  const auto* character = llvm::dyn_cast<clang::CharacterLiteral>(&literal);
  if (character != nullptr && character->getValue() < 128 &&
      absl::ascii_isalnum(character->getValue())) {
    return {{'\'', static_cast<char>(character->getValue()), '\''}};
  }
  std::optional<Code> value = Fold(literal);
  return value ? *std::move(value) : Refuse("a size that is not constant");
}

std::optional<Code> Printer::Fold(const clang::Expr& expression) {
  clang::Expr::EvalResult result;
  if (!expression.EvaluateAsRValue(result, context_) || result.HasSideEffects) return std::nullopt;
  const auto number = [&](const clang::APValue& value, clang::QualType type) {
    return value.isInt() ? Integer(value.getInt(), type) : Real(value.getFloat(), type);
  };
  const clang::APValue& value = result.Val;
  if (value.isInt() || value.isFloat()) return number(value, expression.getType());
  if (!value.isVector()) return std::nullopt;
  const clang::QualType lane = expression.getType()->castAs<clang::VectorType>()->getElementType();
  std::vector<std::string> lanes(value.getVectorLength());
  for (size_t at = 0; at < lanes.size(); ++at) {
    lanes[at] = number(value.getVectorElt(at), lane).text;
  }
  return Code{absl::StrCat(Spell(expression.getType()), "{", absl::StrJoin(lanes, ", "), "}")};
}

}  // namespace encke::kernels::to_cuda
