// Printer: constants, with exactly the values and types of the source, and initialisers.
#include "kernels/port/to_cuda/printer.h"

#include "absl/strings/ascii.h"

namespace encke::kernels::to_cuda {
namespace {

constexpr size_t kListColumns = 92;

std::string InBraces(const std::vector<std::string>& values) {
  std::string text = absl::StrJoin(values, ", ");
  if (text.size() <= kListColumns) return "{" + text + "}";
  text = "{";
  size_t column = kListColumns;
  for (const std::string& value : values) {
    const bool wraps = column + value.size() >= kListColumns;
    column = (wraps ? 0 : column) + value.size() + 2;
    absl::StrAppend(&text, wraps ? "\n    " : " ", value, ",");
  }
  text.back() = '}';
  return text;
}

// Spells a string as a list, since C++ demands room for the terminating zero and C does not.
std::string Characters(const clang::StringLiteral& text, const clang::ConstantArrayType& array) {
  const bool is_signed = array.getElementType()->isSignedIntegerType();
  std::vector<std::string> values;
  for (const char c : text.getBytes().take_front(array.getSize().getZExtValue())) {
    values.push_back(absl::StrCat(is_signed ? int{static_cast<int8_t>(c)} : c & 0xff));
  }
  return InBraces(values);
}

bool IsImplicitZero(const Expr* value) {
  return value == nullptr || isa<clang::ImplicitValueInitExpr>(value);
}

Code WithSign(bool negative, const std::string& digits) {
  return negative ? Code{"-" + digits, Code::kPrefix} : Code{digits};
}

}  // namespace

Code Printer::Integer(const llvm::APSInt& value, QualType type, bool hexadecimal) {
  if (type->isBooleanType()) return {value.isZero() ? "false" : "true"};
  if (context_.getTypeSize(type) > 64) {
    const bool negative = value.isNegative();
    if (negative ? value.getSignificantBits() > 64 : value.getActiveBits() > 64) {
      Refuse("a constant of more than 64 bits");
    }
    return CastOf(types_.Spell(type),
                  Integer(llvm::APSInt(value.extOrTrunc(64), !negative),
                          negative ? context_.LongTy : context_.UnsignedLongTy, hexadecimal));
  }
  const NumericType numeric = types_.Numeric(type);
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

Code Printer::Real(const llvm::APFloat& value, QualType type) {
  const bool single = types_.Numeric(type).bits == 32;
  const llvm::APFloat magnitude = llvm::abs(value);
  const std::string suffix = single ? "f" : "";
  if (magnitude.isInfinity())
    return WithSign(value.isNegative(), "__builtin_huge_val" + suffix + "()");
  if (magnitude.isNaN()) return WithSign(value.isNegative(), "__builtin_nan" + suffix + "(\"\")");
  return WithSign(value.isNegative(), ShortestDigits(magnitude) + suffix);
}

Code Printer::Literal(const Expr& literal) {
  if (const auto* integer = dyn_cast<clang::IntegerLiteral>(&literal)) {
    return Integer(llvm::APSInt(integer->getValue(), literal.getType()->isUnsignedIntegerType()),
                   literal.getType(), IsHexLiteral(context_, literal));
  }
  const auto* character = dyn_cast<clang::CharacterLiteral>(&literal);
  if (character != nullptr && character->getValue() < 128 &&
      absl::ascii_isalnum(character->getValue())) {
    return {{'\'', static_cast<char>(character->getValue()), '\''}};
  }
  if (std::optional<Code> value = Fold(literal)) return *std::move(value);
  Refuse("a size that is not constant");
}

std::optional<Code> Printer::Fold(const Expr& expression) {
  clang::Expr::EvalResult result;
  if (!expression.EvaluateAsRValue(result, context_) || result.HasSideEffects) return std::nullopt;
  const auto number = [&](const clang::APValue& value, QualType type) {
    return value.isInt() ? Integer(value.getInt(), type) : Real(value.getFloat(), type);
  };
  const clang::APValue& value = result.Val;
  if (value.isInt() || value.isFloat()) return number(value, expression.getType());
  if (!value.isVector()) return std::nullopt;
  const QualType lane = expression.getType()->castAs<clang::VectorType>()->getElementType();
  std::vector<std::string> lanes(value.getVectorLength());
  for (size_t at = 0; at < lanes.size(); ++at) {
    lanes[at] = number(value.getVectorElt(at), lane).text;
  }
  return Code{
      absl::StrCat(types_.Spell(expression.getType()), "{", absl::StrJoin(lanes, ", "), "}")};
}

// Clang has already resolved designators, and converted each value.
std::string Printer::Initialiser(const Expr& value, bool constant) {
  const Expr& inner = *value.IgnoreParens();
  const QualType type = inner.getType();
  if (IsImplicitZero(&inner)) return type->isScalarType() ? "0" : "{}";
  if (const auto* text = dyn_cast<clang::StringLiteral>(&inner)) {
    if (text->getCharByteWidth() != 1) Refuse("a wide string");
    return Characters(*text, *context_.getAsConstantArrayType(type));
  }
  if (constant && (type->isRealType() || type->isVectorType())) {
    const std::optional<Code> folded = Fold(inner);
    if (!folded) Refuse("a constant that Clang cannot work out");
    // Drop the cast from a small integer: it is not needed here, and would clutter a table.
    const bool small = type->isIntegerType() && context_.getTypeSize(type) < 32;
    return small ? folded->text.substr(folded->text.find(')') + 1) : folded->text;
  }
  if (const auto* literal = dyn_cast<clang::CompoundLiteralExpr>(inner.IgnoreParenImpCasts());
      literal != nullptr && type->isRecordType()) {
    return Initialiser(*literal->getInitializer(), constant);
  }
  const auto* list = dyn_cast<clang::InitListExpr>(&inner);
  if (list == nullptr) return Argument(inner);
  if (type->isVectorType()) return VectorLiteral(*list);
  if (type->isScalarType() || list->isStringLiteralInit()) {
    return list->getNumInits() == 0 ? CastOf(types_.Spell(type), {"0"}).text
                                    : Initialiser(*list->getInit(0), constant);
  }
  return Aggregate(*list, constant);
}

std::string Printer::Aggregate(const clang::InitListExpr& list, bool constant) {
  llvm::ArrayRef<Expr*> given = list.inits();
  while (!given.empty() && IsImplicitZero(given.back())) given = given.drop_back();
  std::vector<std::string> values;
  for (const Expr* value : given) {
    values.push_back(value == nullptr ? "{}" : Initialiser(*value, constant));
  }
  const clang::FieldDecl* member = list.getInitializedFieldInUnion();
  if (member != nullptr && member->getFieldIndex() > 0) {
    result_.uses_designators = true;
    values = {absl::StrCat(".", names_.Local(*member), " = ", values.empty() ? "{}" : values[0])};
  }
  return (list.getType()->isArrayType() ? "" : types_.Spell(list.getType())) + InBraces(values);
}

std::string Printer::VectorLiteral(const clang::InitListExpr& list) {
  const std::string type = types_.Spell(list.getType());
  std::vector<std::string> parts;
  bool of_scalars = true;
  for (const Expr* part : list.inits()) {
    of_scalars = of_scalars && !part->getType()->isVectorType();
    parts.push_back(IsImplicitZero(part) ? types_.Spell(part->getType()) + "{}"
                                         : Initialiser(*part, false));
  }
  return of_scalars ? type + InBraces(parts) : CallOf("cl::join<" + type + ">", parts).text;
}

}  // namespace encke::kernels::to_cuda
