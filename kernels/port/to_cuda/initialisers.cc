// Printer: initialisers. Clang has already resolved designators, and converted each value.
#include "kernels/port/to_cuda/printer.h"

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

bool IsImplicitZero(const clang::Expr* value) {
  return value == nullptr || llvm::isa<clang::ImplicitValueInitExpr>(value);
}

}  // namespace

std::string Printer::Initialiser(const clang::Expr& value, bool constant) {
  const clang::Expr& inner = *value.IgnoreParens();
  const clang::QualType type = inner.getType();
  if (IsImplicitZero(&inner)) return type->isScalarType() ? "0" : "{}";
  if (const auto* text = llvm::dyn_cast<clang::StringLiteral>(&inner)) {
    if (text->getCharByteWidth() != 1) return Refuse("a wide string").text;
    return Characters(*text, *context_.getAsConstantArrayType(type));
  }
  if (constant && (type->isRealType() || type->isVectorType())) {
    const std::optional<Code> folded = Fold(inner);
    if (!folded) return Refuse("a constant that Clang cannot work out").text;
    // Drop the cast from a small integer: it is not needed here, and would clutter a table.
    const bool small = type->isIntegerType() && context_.getTypeSize(type) < 32;
    return small ? folded->text.substr(folded->text.find(')') + 1) : folded->text;
  }
  if (const auto* literal = llvm::dyn_cast<clang::CompoundLiteralExpr>(inner.IgnoreParenImpCasts());
      literal != nullptr && type->isRecordType()) {
    return Initialiser(*literal->getInitializer(), constant);
  }
  const auto* list = llvm::dyn_cast<clang::InitListExpr>(&inner);
  if (list == nullptr) return Argument(inner);
  if (type->isVectorType()) return VectorLiteral(*list);
  if (type->isScalarType() || list->isStringLiteralInit()) {
    return list->getNumInits() == 0 ? CastOf(Spell(type), {"0"}).text
                                    : Initialiser(*list->getInit(0), constant);
  }
  return Aggregate(*list, constant);
}

std::string Printer::Aggregate(const clang::InitListExpr& list, bool constant) {
  llvm::ArrayRef<clang::Expr*> given = list.inits();
  while (!given.empty() && IsImplicitZero(given.back())) given = given.drop_back();
  std::vector<std::string> values;
  for (const clang::Expr* value : given) {
    values.push_back(value == nullptr ? "{}" : Initialiser(*value, constant));
  }
  const clang::FieldDecl* member = list.getInitializedFieldInUnion();
  if (member != nullptr && member->getFieldIndex() > 0) {
    result_.uses_designators = true;
    values = {absl::StrCat(".", names_.Local(*member), " = ", values.empty() ? "{}" : values[0])};
  }
  return (list.getType()->isArrayType() ? "" : Spell(list.getType())) + InBraces(values);
}

std::string Printer::VectorLiteral(const clang::InitListExpr& list) {
  const std::string type = Spell(list.getType());
  std::vector<std::string> parts;
  bool of_scalars = true;
  for (const clang::Expr* part : list.inits()) {
    of_scalars = of_scalars && !part->getType()->isVectorType();
    parts.push_back(IsImplicitZero(part) ? Spell(part->getType()) + "{}"
                                         : Initialiser(*part, false));
  }
  return of_scalars ? type + InBraces(parts) : CallOf("cl::join<" + type + ">", parts).text;
}

}  // namespace encke::kernels::to_cuda
