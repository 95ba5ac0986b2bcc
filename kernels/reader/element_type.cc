#include "kernels/reader/element_type.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/AST/DeclCXX.h"
#include "clang/AST/RecordLayout.h"
#include "kernels/members.h"
#include "kernels/reader/reach.h"

namespace encke::kernels {
namespace {

// Protobuf refuses to convert a message that is nested more than 64 deep.
constexpr int kMaxStructDepth = 48;
// A rough upper bound on what a member adds to a signature, besides its name.
constexpr int64_t kBytesPerMember = 40;

struct Lanes {
  std::string scalar;
  uint64_t count = 1;
};

// Recognises the prelude's structs that wrap the bits of narrow floats. Empty for other records.
Lanes NarrowFloatsIn(const clang::RecordDecl& record) {
  if (!IsBuiltIn(record)) return {};
  llvm::StringRef name = record.getName();
  if (name == "__half") return {"float16"};
  if (name == "__nv_bfloat16") return {"bfloat16"};
  if (!name.consume_front("__nv_fp8")) return {};
  const uint64_t count = name.consume_front("x2") ? 2 : name.consume_front("x4") ? 4 : 1;
  return {"float8" + name.str(), count};
}

// Empty unless the type is a number or a wrapper of narrow floats.
std::string ScalarName(const clang::ASTContext& context, clang::QualType type) {
  if (const clang::RecordDecl* record = type->getAsRecordDecl())
    return NarrowFloatsIn(*record).scalar;
  if (type->isBooleanType()) return "bool";
  if (type->isBFloat16Type()) return "bfloat16";
  const uint64_t size = SizeOf(context, type);
  if (size == 0 || size > 8) return "";
  if (type->isRealFloatingType()) return absl::StrCat("float", 8 * size);
  if (!type->isIntegralOrEnumerationType()) return "";
  return absl::StrCat(type->isSignedIntegerOrEnumerationType() ? "int" : "uint", 8 * size);
}

// The result's `scalar` is empty unless the type is a number or a vector of numbers.
Lanes LanesOf(const clang::ASTContext& context, clang::QualType type) {
  if (const auto* vector = type->getAs<clang::VectorType>()) {
    return {ScalarName(context, vector->getElementType()), vector->getNumElements()};
  }
  if (const auto* complex = type->getAs<clang::ComplexType>()) {
    return {ScalarName(context, complex->getElementType()), 2};
  }
  const clang::RecordDecl* record = type->getAsRecordDecl();
  if (record == nullptr) return {ScalarName(context, type)};
  if (Lanes narrow = NarrowFloatsIn(*record); !narrow.scalar.empty()) return narrow;
  // The prelude's other structs are CUDA's vectors.
  if (!IsBuiltIn(*record) || record->field_empty()) return {};
  return {ScalarName(context, record->field_begin()->getType()),
          static_cast<uint64_t>(std::distance(record->field_begin(), record->field_end()))};
}

v1::Member BitFieldOf(const clang::ASTContext& context, const clang::FieldDecl& field) {
  v1::Member member;
  member.set_scalar(kBitField);
  member.set_count(1);
  member.set_element_bytes(
      (context.getFieldOffset(&field) % 8 + field.getBitWidthValue(context) + 7) / 8);
  return member;
}

bool HoldsNothing(const clang::ASTContext& context, const clang::FieldDecl& field) {
  const clang::CXXRecordDecl* record =
      context.getBaseElementType(field.getType())->getAsCXXRecordDecl();
  return field.isUnnamedBitField() || SizeOf(context, field.getType()) == 0 ||
         (record != nullptr && record->isEmpty());
}

}  // namespace

bool IsValidType(clang::QualType type, bool behind_pointer) {
  for (const auto* alias = type->getAs<clang::TypedefType>(); alias != nullptr;
       alias = alias->desugar()->getAs<clang::TypedefType>()) {
    if (alias->getDecl()->isInvalidDecl()) return false;
  }
  if (type->containsErrors() || type->isDependentType()) return false;
  if (type->isPointerType()) return behind_pointer || IsValidType(type->getPointeeType(), true);
  if (const clang::ArrayType* array = type->getAsArrayTypeUnsafe()) {
    return IsValidType(array->getElementType(), behind_pointer);
  }
  const clang::RecordDecl* record = type->getAsRecordDecl();
  if (record == nullptr) return true;
  return !record->isInvalidDecl() &&
         std::all_of(record->field_begin(), record->field_end(), [](const clang::FieldDecl* field) {
           return !field->isInvalidDecl() && IsValidType(field->getType(), true);
         });
}

uint64_t SizeOf(const clang::ASTContext& context, clang::QualType type) {
  if (type->isIncompleteType() || type->isFunctionType() || !IsValidType(type)) return 0;
  return context.getTypeSizeInChars(type).getQuantity();
}

void ElementDescriber::Describe(clang::QualType type, v1::Parameter& parameter) {
  parameter.set_element_bytes(SizeOf(context_, type));
  const Lanes lanes =
      LanesOf(context_, context_.getBaseElementType(type).getAtomicUnqualifiedType());
  parameter.set_scalar(lanes.scalar);
  parameter.set_lanes(lanes.count);
  if (!lanes.scalar.empty() || parameter.element_bytes() == 0) return;
  v1::Member whole = MemberOf(type, 0);
  if (!whole.shape().empty() || whole.scalar() == kPointer) {
    *parameter.add_members() = std::move(whole);
    return;
  }
  parameter.set_is_union(whole.is_union());
  parameter.mutable_members()->Swap(whole.mutable_members());
}

v1::Member ElementDescriber::MemberOf(clang::QualType type, int depth) {
  v1::Member member;
  member.set_count(1);
  const auto add_dimension = [&](uint64_t extent) {
    member.add_shape(extent);
    member.set_count(member.count() * extent);
  };
  while (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
    add_dimension(array->getSize().getZExtValue());
    type = array->getElementType();
  }
  type = type.getAtomicUnqualifiedType();
  member.set_element_bytes(SizeOf(context_, type));
  const bool points = type->isPointerType() || type->isReferenceType();
  const Lanes lanes = points ? Lanes{kPointer} : LanesOf(context_, type);
  if (!lanes.scalar.empty()) {
    member.set_scalar(lanes.scalar);
    if (lanes.count > 1) add_dimension(lanes.count);
    return member;
  }
  const clang::RecordDecl* record = type->getAsRecordDecl();
  if (record != nullptr && AddFields(*record, 0, depth + 1, member)) {
    member.set_is_union(record->isUnion());
    std::stable_sort(member.mutable_members()->begin(), member.mutable_members()->end(),
                     [](const v1::Member& one, const v1::Member& other) {
                       return one.offset_bytes() < other.offset_bytes();
                     });
    return member;
  }
  member.clear_members();
  member.set_type_name(Printable(type.getAsString(context_.getPrintingPolicy()).substr(0, 80)));
  return member;
}

bool ElementDescriber::AddFields(const clang::RecordDecl& record, uint64_t offset_bytes, int depth,
                                 v1::Member& parent) {
  if (depth > kMaxStructDepth || record.isInvalidDecl()) return false;
  if (const auto* derived = llvm::dyn_cast<clang::CXXRecordDecl>(&record)) {
    // Such a class holds a vtable pointer, which only the device can fill in.
    if (derived->isDynamicClass()) return false;
    // A base's members count as the class's own, which may lie in the base's padding.
    for (const clang::CXXBaseSpecifier& specifier : derived->bases()) {
      const clang::CXXRecordDecl* base = specifier.getType()->getAsCXXRecordDecl();
      if (base == nullptr) return false;
      if (base->isEmpty()) continue;
      const uint64_t at =
          context_.getASTRecordLayout(derived).getBaseClassOffset(base).getQuantity();
      if (!AddFields(*base, offset_bytes + at, depth, parent)) return false;
    }
  }
  for (const clang::FieldDecl* field : record.fields()) {
    if (HoldsNothing(context_, *field)) continue;
    budget_bytes_ -= kBytesPerMember + static_cast<int64_t>(field->getName().size());
    if (budget_bytes_ < 0) return false;
    // The field of a base such as __half is declared as an integer, but holds a float's bits.
    const bool narrow = !NarrowFloatsIn(record).scalar.empty();
    const clang::QualType type = narrow ? context_.getRecordType(&record) : field->getType();
    v1::Member& member = *parent.add_members() =
        field->isBitField() ? BitFieldOf(context_, *field) : MemberOf(type, depth);
    member.set_name(ValidUtf8(field->getNameAsString()));
    member.set_offset_bytes(offset_bytes + context_.getFieldOffset(field) / 8);
  }
  return true;
}

}  // namespace encke::kernels
