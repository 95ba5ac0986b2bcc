#include "kernels/port/to_opencl/constants.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr size_t kTableColumns = 96;

Code Signed(std::string text) {
  const Prec prec = text[0] == '-' ? Prec::kUnary : Prec::kPostfix;
  return {std::move(text), prec};
}

Code RealLiteral(const llvm::APFloat& number) {
  if (number.isFinite()) return Signed(ShortestDigits(number) + (IsSingle(number) ? "f" : ""));
  const Code special =
      Signed(absl::StrCat(number.isNegative() ? "-" : "", number.isNaN() ? "NAN" : "INFINITY"));
  return IsSingle(number) ? special : CastOf("double", special);
}

Code IntegerLiteral(const llvm::APSInt& number, const std::string& type, bool hex) {
  const char* suffix = type == "uint" ? "u" : type == "long" ? "L" : type == "ulong" ? "UL" : "";
  // The most negative value has no literal, since its magnitude would need a wider type.
  if (number.isSigned() && number.getBitWidth() >= 32 && number.isMinSignedValue()) {
    return {absl::StrCat("(", number.getExtValue() + 1, suffix, " - 1)")};
  }
  if (number.isNegative()) return Signed(absl::StrCat(number.getExtValue(), suffix));
  if (hex) return {absl::StrCat("0x", absl::Hex(number.getZExtValue()), suffix)};
  return {absl::StrCat(number.getZExtValue(), suffix)};
}

std::string Braced(const std::vector<std::string>& items) {
  std::string text = "{";
  size_t line_start = 0;
  for (const std::string& item : items) {
    if (text.size() > 1) {
      const bool full = text.size() - line_start + item.size() > kTableColumns;
      if (full) line_start = text.size();
      text += full ? ",\n    " : ", ";
    }
    text += item;
  }
  return text + (items.empty() ? "0}" : "}");
}

std::string ConstantText(Diagnostics& diag, TypePrinter& types, const clang::APValue& value,
                         QualType type) {
  if (value.isInt() || value.isFloat()) return Literal(types, value, type).text;
  if (!value.hasValue()) return type->isScalarType() ? "0" : "{0}";
  std::vector<std::string> items;
  if (value.isArray()) {
    const QualType element = diag.context().getAsArrayType(type)->getElementType();
    for (unsigned i = 0; i < value.getArrayInitializedElts(); ++i) {
      items.push_back(ConstantText(diag, types, value.getArrayInitializedElt(i), element));
    }
    if (value.hasArrayFiller()) {
      const std::string filler = ConstantText(diag, types, value.getArrayFiller(), element);
      const bool zero = filler.find_first_not_of("{}, \n0.fuUL") == std::string::npos;
      if (!zero) items.resize(value.getArraySize(), filler);
    }
    return Braced(items);
  }
  if (!value.isStruct() && !value.isUnion()) diag.Refuse("a constant of this type");
  unsigned bases = 0;
  for (const Subobject& part : types.SubobjectsOf(*type->getAsCXXRecordDecl())) {
    if (value.isUnion()) {
      if (part.field != value.getUnionField()) continue;
      items.push_back(absl::StrCat(".", part.name, " = ",
                                   ConstantText(diag, types, value.getUnionValue(), part.type)));
      break;
    }
    const clang::APValue& held = part.field != nullptr
                                     ? value.getStructField(part.field->getFieldIndex())
                                     : value.getStructBase(bases++);
    if (!part.name.empty()) items.push_back(ConstantText(diag, types, held, part.type));
  }
  return Braced(items);
}

}  // namespace

std::optional<clang::APValue> Evaluated(const clang::ASTContext& context, const Expr& expression) {
  clang::Expr::EvalResult result;
  const QualType type = expression.getType();
  if (!(type->isArithmeticType() || type->isEnumeralType()) ||
      !expression.EvaluateAsRValue(result, context) || result.HasSideEffects ||
      result.HasUndefinedBehavior || !(result.Val.isInt() || result.Val.isFloat())) {
    return std::nullopt;
  }
  return result.Val;
}

Code Literal(TypePrinter& types, const clang::APValue& number, QualType type, bool hex) {
  const std::string name = types.Scalar(type);
  if (number.isFloat()) return RealLiteral(number.getFloat());
  if (type->isBooleanType()) return {number.getInt().getBoolValue() ? "true" : "false"};
  return IntegerLiteral(number.getInt(), name, hex);
}

std::string Quoted(llvm::StringRef bytes) {
  std::string text = "\"";
  for (const unsigned char letter : bytes) {
    if (letter == '\n' || letter == '\t') {
      text += letter == '\n' ? "\\n" : "\\t";
    } else if (!absl::ascii_isprint(letter)) {
      absl::StrAppendFormat(&text, "\\%03o", letter);
    } else {
      // Two question marks may start a trigraph.
      if (letter == '"' || letter == '\\' || (letter == '?' && text.back() == '?')) text += '\\';
      text += static_cast<char>(letter);
    }
  }
  return text + "\"";
}

std::string TableInitialiser(Diagnostics& diag, TypePrinter& types,
                             const clang::VarDecl& variable) {
  const clang::VarDecl* initialised = nullptr;
  const Expr* initialiser = variable.getAnyInitializer(initialised);
  if (initialiser == nullptr) return ConstantText(diag, types, {}, variable.getType());
  if (const clang::APValue* value = initialised->evaluateValue()) {
    return ConstantText(diag, types, *value, initialised->getType());
  }
  // CUDA allows only a constructor that does nothing, which leaves the zeros.
  const auto* construction = dyn_cast<clang::CXXConstructExpr>(initialiser);
  if (construction != nullptr && construction->getNumArgs() == 0) return "{0}";
  diag.Refuse("the initialiser of " + variable.getNameAsString());
}

}  // namespace encke::kernels::to_opencl
