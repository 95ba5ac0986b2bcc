#include "kernels/port/to_cuda/type_printer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clang/AST/Attr.h"
#include "clang/AST/RecordLayout.h"

namespace encke::kernels::to_cuda {
namespace {

bool IsWrittenAsSize(clang::QualType type) {
  const auto* alias = type->getAs<clang::TypedefType>();
  return alias != nullptr && alias->getDecl()->getName() == "size_t" &&
         type->isSpecificBuiltinType(clang::BuiltinType::ULong);
}

std::string DescribeType(clang::QualType type) {
  if (type->isImageType()) return "an image";
  if (type->isSamplerT()) return "a sampler";
  if (type->isPipeType() || type->isReserveIDT()) return "a pipe";
  if (type->isBlockPointerType()) return "a block";
  if (type->isQueueT() || type->isClkEventT()) return "device-side enqueue";
  if (type->isAtomicType()) return "an atomic type of OpenCL 2.0";
  if (const auto* vector = type->getAs<clang::VectorType>();
      vector != nullptr && vector->getElementType()->isHalfType()) {
    return "half arithmetic";
  }
  return "the type " + type.getUnqualifiedType().getAsString();
}

std::string AlignedTo(uint64_t bits) { return absl::StrCat("__align__(", bits / 8, ") "); }

}  // namespace

std::string TypePrinter::Declare(clang::QualType type, const std::string& declarator) {
  if (!type->isIncompleteType() &&
      context_.getTypeAlign(type) < context_.getTypeAlign(type.getCanonicalType())) {
    diag_.Refuse("a type with a lowered alignment");
  }
  if (const clang::ArrayType* array = context_.getAsArrayType(type)) {
    const auto* sized = llvm::dyn_cast<clang::ConstantArrayType>(array);
    if (sized == nullptr || sized->getSize() == 0) diag_.Refuse("an array without a size");
    return Declare(array->getElementType(),
                   absl::StrCat(declarator.starts_with('*') ? "(" + declarator + ")" : declarator,
                                "[", sized->getSize().getZExtValue(), "]"));
  }
  const bool constant =
      type.isConstQualified() || type.getAddressSpace() == clang::LangAS::opencl_constant;
  const bool is_volatile = type.isVolatileQualified();
  const bool attached = declarator.empty() || declarator[0] == '*' || declarator[0] == '[';
  const std::string rest = attached ? declarator : " " + declarator;
  if (type->isPointerType()) {
    return Declare(type->getPointeeType(), absl::StrCat("*", constant ? " const" : "",
                                                        is_volatile ? " volatile" : "", rest));
  }
  return absl::StrCat(constant ? "const " : "", is_volatile ? "volatile " : "", BaseType(type),
                      rest);
}

std::string TypePrinter::DeclareAligned(const clang::VarDecl& variable, clang::QualType type,
                                        const std::string& name) {
  std::string declared = Declare(type, name);
  const uint64_t wanted = context_.toBits(context_.getDeclAlign(&variable));
  if (wanted <= context_.getTypeAlign(type.getCanonicalType())) return declared;
  return AlignedTo(wanted) + declared;
}

std::string TypePrinter::BaseType(clang::QualType type) {
  if (type->isVoidType()) return "void";
  if (type->isBooleanType()) return "bool";
  if (type->isHalfType()) return "half";
  if (type->isEventT()) return "int";
  if (IsWrittenAsSize(type)) return "size_t";
  if (const clang::RecordDecl* record = type->getAsRecordDecl()) {
    if (std::ranges::count(records_, record) == 0) records_.push_back(record);
    return names_.Global(*record);
  }
  // In OpenCL, Clang's long long has 128 bits. A literal such as 1ULL has that type.
  if (type->isBuiltinType() && type->isIntegerType() && context_.getTypeSize(type) == 128) {
    uses_int128_ = true;
    return type->isSignedIntegerType() ? "__int128" : "unsigned __int128";
  }
  return Numeric(type).Name();
}

clang::QualType TypePrinter::WithoutConst(clang::QualType type) const {
  clang::Qualifiers qualifiers;
  const clang::QualType bare = context_.getUnqualifiedArrayType(type, qualifiers);
  return qualifiers.hasVolatile() ? bare.withVolatile() : bare;
}

std::optional<NumericType> TypePrinter::FindNumeric(clang::QualType type) const {
  NumericType numeric;
  numeric.pointer = type->isPointerType();
  if (numeric.pointer) type = type->getPointeeType();
  if (const auto* vector = type->getAs<clang::ExtVectorType>()) {
    numeric.lanes = static_cast<int>(vector->getNumElements());
    type = vector->getElementType();
    if (std::ranges::count(std::array{2, 3, 4, 8, 16}, numeric.lanes) == 0) return std::nullopt;
  }
  if (type->isIncompleteType() || type->isBooleanType()) return std::nullopt;
  if (!type->isEnumeralType() && !(type->isBuiltinType() && type->isArithmeticType())) return {};
  numeric.bits = static_cast<int>(context_.getTypeSize(type));
  numeric.kind = type->isRealFloatingType()                 ? NumericType::kReal
                 : type->isSignedIntegerOrEnumerationType() ? NumericType::kSigned
                                                            : NumericType::kUnsigned;
  // A packed enumeration is refused, since it promotes differently from an integer of its size.
  const int least_bits = numeric.real() || type->isEnumeralType() ? 32 : 8;
  if (numeric.bits < least_bits || numeric.bits > 64) return std::nullopt;
  return numeric;
}

NumericType TypePrinter::Numeric(clang::QualType type) {
  const std::optional<NumericType> numeric = FindNumeric(type);
  if (!numeric) diag_.Refuse(DescribeType(type));
  if (numeric->real() && numeric->bits == 64) diag_.Need("fp64", "a double");
  return *numeric;
}

// Computes the layout that C++ will use, and refuses the struct if OpenCL's layout differs.
void TypePrinter::DefineRecord(const clang::RecordDecl& record, std::string& out) {
  if (!record.isCompleteDefinition() || !defined_records_.insert(&record).second) return;
  const clang::ASTRecordLayout& layout = context_.getASTRecordLayout(&record);
  const bool packed = record.hasAttr<clang::PackedAttr>();
  std::string members;
  uint64_t end = 0;
  uint64_t strictest = 8;
  bool same = !record.field_empty();
  for (const clang::FieldDecl* field : record.fields()) {
    const clang::QualType type = field->getType();
    const clang::QualType element = context_.getBaseElementType(type);
    if (const clang::RecordDecl* inner = element->getAsRecordDecl()) DefineRecord(*inner, out);
    diag_.location() = field->getLocation();
    if (field->isBitField()) diag_.Refuse("a bit-field");
    const std::string declared = Declare(WithoutConst(type), names_.Local(*field));
    const uint64_t natural = context_.getTypeAlign(type.getCanonicalType());
    // Copying such a member takes a reference to it, which CUDA assumes to be aligned.
    if (packed && natural > 8 && !element->isScalarType()) {
      diag_.Refuse("a vector or a struct in a packed struct");
    }
    const uint64_t alignment =
        packed ? 8 : std::max<uint64_t>(context_.getTypeAlign(type), field->getMaxAlignment());
    const uint64_t offset = record.isUnion() ? 0 : llvm::alignTo(end, alignment);
    same = same && offset == layout.getFieldOffset(field->getFieldIndex());
    end = std::max(end, offset + context_.getTypeSize(type.getCanonicalType()));
    strictest = std::max(strictest, alignment);
    absl::StrAppend(&members, "  ", alignment > natural ? AlignedTo(alignment) : "", declared,
                    ";\n");
  }
  diag_.location() = record.getLocation();
  const uint64_t alignment = context_.toBits(layout.getAlignment());
  const uint64_t size = context_.toBits(layout.getSize());
  if (!same || alignment < strictest || llvm::alignTo(end, alignment) != size) {
    diag_.Refuse("a struct that C++ would lay out differently");
  }
  const std::string& name = names_.Global(record);
  absl::StrAppend(&out, record.isUnion() ? "union " : "struct ",
                  packed ? "__attribute__((packed)) " : "",
                  alignment > strictest ? AlignedTo(alignment) : "", name, " {\n", members, "};\n");
  absl::StrAppend(&out, "static_assert(sizeof(", name, ") == ", size / 8, ");\n\n");
}

std::string TypePrinter::Records() {
  std::string definitions;
  // Defining a struct may append the types of its members to records_.
  for (size_t next = 0; next != records_.size();) DefineRecord(*records_[next++], definitions);
  std::string declarations;
  for (const clang::RecordDecl* record : records_) {
    absl::StrAppend(&declarations, record->isUnion() ? "union " : "struct ", names_.Global(*record),
                    ";\n");
  }
  return declarations.empty() ? "" : declarations + "\n" + definitions;
}

}  // namespace encke::kernels::to_cuda
