#include "kernels/port/common/initial_bytes.h"

#include "clang/AST/ASTContext.h"
#include "clang/AST/ExprCXX.h"
#include "clang/AST/RecordLayout.h"

namespace encke::kernels {
namespace {

// Each method returns false for a value that has no known bytes. Offsets count bits.
class ValueEncoder {
 public:
  explicit ValueEncoder(const clang::ASTContext& context) : context_(context) {}

  const std::string& bytes() const { return bytes_; }

  bool Encode(const clang::APValue& value, clang::QualType type, uint64_t offset) {
    if (value.isInt()) return Bits(value.getInt(), offset);
    if (value.isFloat()) return Bits(value.getFloat().bitcastToAPInt(), offset);
    if (value.isArray()) return Array(value, type, offset);
    if (value.isStruct()) return Struct(value, *type->getAsCXXRecordDecl(), offset);
    if (value.isUnion()) {
      const clang::FieldDecl* field = value.getUnionField();
      return field == nullptr || Field(value.getUnionValue(), *field, offset);
    }
    return !value.hasValue() || (value.isLValue() && value.isNullPointer());
  }

 private:
  bool Bits(const llvm::APInt& bits, uint64_t offset) {
    for (unsigned bit = 0; bit < bits.getActiveBits(); ++bit) {
      const uint64_t at = offset + bit;
      if (bytes_.size() <= at / 8) bytes_.resize(at / 8 + 1);
      bytes_[at / 8] = static_cast<char>(bytes_[at / 8] | int{bits[bit]} << at % 8);
    }
    return true;
  }

  bool Array(const clang::APValue& value, clang::QualType type, uint64_t offset) {
    const clang::QualType element = context_.getAsArrayType(type)->getElementType();
    const uint64_t stride = context_.getTypeSize(element);
    const unsigned given = value.getArrayInitializedElts();
    ValueEncoder filler(context_);
    if (value.hasArrayFiller() && !filler.Encode(value.getArrayFiller(), element, 0)) return false;
    const unsigned count = filler.bytes().empty() ? given : value.getArraySize();
    for (unsigned i = 0; i < count; ++i) {
      const clang::APValue& held =
          i < given ? value.getArrayInitializedElt(i) : value.getArrayFiller();
      if (!Encode(held, element, offset + i * stride)) return false;
    }
    return true;
  }

  bool Field(const clang::APValue& value, const clang::FieldDecl& field, uint64_t offset) {
    offset += context_.getFieldOffset(&field);
    if (!field.isBitField() || !value.isInt()) return Encode(value, field.getType(), offset);
    return Bits(value.getInt().zextOrTrunc(field.getBitWidthValue(context_)), offset);
  }

  bool Struct(const clang::APValue& value, const clang::CXXRecordDecl& record, uint64_t offset) {
    if (record.isDynamicClass()) return false;
    unsigned position = 0;
    for (const clang::CXXBaseSpecifier& base : record.bases()) {
      const clang::CharUnits within = context_.getASTRecordLayout(&record).getBaseClassOffset(
          base.getType()->getAsCXXRecordDecl());
      const uint64_t start = offset + context_.toBits(within);
      if (!Encode(value.getStructBase(position++), base.getType(), start)) return false;
    }
    return llvm::all_of(record.fields(), [&](const clang::FieldDecl* field) {
      return Field(value.getStructField(field->getFieldIndex()), *field, offset);
    });
  }

  const clang::ASTContext& context_;
  std::string bytes_;
};

}  // namespace

std::optional<std::string> InitialBytes(const clang::VarDecl& variable) {
  const clang::VarDecl* initialised = nullptr;
  const clang::Expr* initialiser = variable.getAnyInitializer(initialised);
  // CUDA allows only a constructor that does nothing or is a constant.
  const auto* construction = llvm::dyn_cast_or_null<clang::CXXConstructExpr>(initialiser);
  if (initialiser == nullptr || (construction != nullptr && construction->getNumArgs() == 0 &&
                                 !construction->getConstructor()->isConstexpr())) {
    return "";
  }
  const clang::APValue* value = initialised->evaluateValue();
  ValueEncoder encoder(variable.getASTContext());
  if (value == nullptr || !encoder.Encode(*value, initialised->getType(), 0)) return std::nullopt;
  return encoder.bytes();
}

}  // namespace encke::kernels
