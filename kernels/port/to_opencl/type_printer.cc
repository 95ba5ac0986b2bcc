#include "kernels/port/to_opencl/type_printer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/RecordLayout.h"
#include "kernels/reader/reach.h"
#include "proto/ports.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr uint64_t kWidestAccessBytes = 16;

std::string RecordName(const clang::CXXRecordDecl& record) {
  if (record.isLambda()) return "lambda";
  const clang::NamedDecl* alias = record.getTypedefNameForAnonDecl();
  const llvm::StringRef name = alias != nullptr ? alias->getName() : record.getName();
  return IsBuiltIn(record) ? "cuda_" + name.ltrim('_').str() : SafeName(name.str());
}

bool HasEmptyDestructor(const clang::CXXRecordDecl& record) {
  const clang::FunctionDecl* destructor = record.getDestructor();
  if (destructor == nullptr || destructor->isDefaulted()) return true;
  const clang::FunctionDecl* pattern = destructor->getTemplateInstantiationPattern();
  const clang::FunctionDecl* definition =
      (pattern != nullptr ? pattern : destructor)->getDefinition();
  return definition != nullptr && definition->hasTrivialBody();
}

uint64_t AlignmentOf(const clang::ASTContext& context, clang::QualType type) {
  if (type->isReferenceType()) type = context.VoidPtrTy;
  return context.getTypeAlignInChars(type.getCanonicalType()).getQuantity();
}

uint64_t OffsetOf(const clang::ASTRecordLayout& layout, const Subobject& part) {
  if (part.field != nullptr) return layout.getFieldOffset(part.field->getFieldIndex()) / 8;
  return layout.getBaseClassOffset(part.type->getAsCXXRecordDecl()).getQuantity();
}

}  // namespace

bool IsDouble(clang::QualType type) {
  return type->isSpecificBuiltinType(clang::BuiltinType::Double);
}

bool IsEmptyClass(clang::QualType type) {
  const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
  return record != nullptr && record->hasDefinition() && record->isEmpty();
}

size_t TypePrinter::SlotCount(clang::QualType type) {
  const clang::Type* element = type->getBaseElementTypeUnsafe();
  if (element->isPointerType() || element->isReferenceType()) {
    return 1 + SlotCount(element->getPointeeType());
  }
  const clang::CXXRecordDecl* record = element->getAsCXXRecordDecl();
  if (record == nullptr) return 0;
  const std::vector<Subobject>& parts = SubobjectsOf(*record);
  return parts.empty() ? 0 : parts.back().first_slot + parts.back().slot_count;
}

void TypePrinter::CheckClass(const clang::CXXRecordDecl& record) {
  const std::string name = record.getNameAsString();
  if (!record.hasDefinition()) diag_.Refuse("the incomplete type " + name);
  if (record.isDynamicClass()) diag_.Refuse("the virtual functions or bases of " + name);
  if (!HasEmptyDestructor(record)) diag_.Refuse("the destructor of " + name);
  if (!entered_.insert(&record).second) diag_.Refuse("a struct that points to its own kind");
}

const std::vector<Subobject>& TypePrinter::SubobjectsOf(const clang::CXXRecordDecl& record) {
  if (const auto found = subobjects_.find(&record); found != subobjects_.end())
    return found->second;
  CheckClass(record);
  std::vector<Subobject> parts;
  std::set<std::string> taken;
  size_t slots = 0;
  const auto add = [&](const clang::FieldDecl* field, clang::QualType type, std::string name) {
    while (!name.empty() && !taken.insert(name).second) name += "_";
    parts.push_back({field, type, name, slots, SlotCount(type)});
    slots += parts.back().slot_count;
  };
  for (const clang::CXXBaseSpecifier& base : record.bases()) {
    add(nullptr, base.getType(), IsEmptyClass(base.getType()) ? "" : "base");
  }
  const clang::LambdaCapture* capture = record.isLambda() ? record.captures_begin() : nullptr;
  for (const clang::FieldDecl* field : record.fields()) {
    if (field->isBitField()) diag_.Refuse("a bit-field of " + record.getNameAsString());
    const clang::NamedDecl* named = field;
    if (capture != nullptr) {
      if (capture->capturesVariable()) named = capture->getCapturedVar();
      ++capture;
    }
    add(field, field->getType(), SafeName(named->getNameAsString()));
  }
  if (slots > 0 && record.isUnion()) diag_.Refuse("a union that holds a pointer");
  // C copies a struct byte by byte, which would leave a pointer into the struct itself dangling.
  if (slots > 0 &&
      (record.hasNonTrivialCopyConstructor() || record.hasNonTrivialMoveConstructor())) {
    diag_.Refuse("a struct with both a pointer and a copy constructor");
  }
  return subobjects_[&record] = std::move(parts);
}

std::string TypePrinter::Scalar(clang::QualType type) {
  const clang::ASTContext& context = diag_.context();
  if (const auto* enumeration = type->getAs<clang::EnumType>()) {
    // Pick the integer type that C promotes in the same way as C++ promotes the enum.
    const clang::EnumDecl& declared = *enumeration->getDecl();
    const bool promotes = !declared.isFixed() && context.getTypeSize(declared.getPromotionType()) ==
                                                     context.getTypeSize(type);
    return Scalar(promotes ? declared.getPromotionType() : declared.getIntegerType());
  }
  if (type->isVoidType()) return "void";
  if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return "float";
  if (IsDouble(type)) {
    diag_.NeedDouble(Diagnostics::DoubleCause::kResult);
    return "double";
  }
  if (type->isFunctionType()) diag_.Refuse("a pointer to a function");
  if (type->isBuiltinType() && type->isIntegerType()) {
    static const std::map<uint64_t, const char*> kByBits = {
        {8, "char"}, {16, "short"}, {32, "int"}, {64, "long"}};
    if (const auto found = kByBits.find(context.getTypeSize(type)); found != kByBits.end()) {
      return absl::StrCat(type->isSignedIntegerType() ? "" : "u", found->second);
    }
  }
  diag_.Refuse("the type " + type.getUnqualifiedType().getAsString(context.getPrintingPolicy()));
}

std::string TypePrinter::Aliasing(const std::string& scalar) {
  std::string& name = aliasing_[scalar];
  if (name.empty()) {
    name = names_.Global("aliasing_" + scalar);
    absl::StrAppend(&definitions_, "typedef ", scalar, " __attribute__((may_alias)) ", name,
                    ";\n\n");
  }
  return name;
}

const char* TypePrinter::Index() {
  if (!std::exchange(defines_index_, true))
    absl::StrAppend(&definitions_, schema::kNarrowIndexes, "\n");
  return "encke_index";
}

std::string TypePrinter::Bytes(clang::QualType type) {
  const std::string name = names_.Global("bytes");
  // The array's size is invalid on a device whose pointers would change the layout.
  absl::StrAppend(
      &definitions_, "typedef struct __attribute__((aligned(", AlignmentOf(diag_.context(), type),
      "))) {\n  uchar at[sizeof(__global uchar*) == 8 ? ",
      diag_.context().getTypeSizeInChars(type).getQuantity(), " : -1];\n} ", name, ";\n\n");
  return name;
}

std::string TypePrinter::Declare(clang::QualType type, const std::string& name,
                                 std::span<const Slot> contents, Slot space) {
  if (contents.size() != SlotCount(type)) diag_.Refuse("a pointer that cannot be followed");
  return Spell(type.getCanonicalType(), name, contents, space, false);
}

std::string TypePrinter::DeclareMutable(clang::QualType type, const std::string& name,
                                        std::span<const Slot> contents, Slot space) {
  clang::Qualifiers qualifiers;
  type = diag_.context().getUnqualifiedArrayType(type.getCanonicalType(), qualifiers);
  qualifiers.removeConst();
  return Declare(diag_.context().getQualifiedType(type, qualifiers), name, contents, space);
}

std::string TypePrinter::Spell(clang::QualType type, std::string declarator,
                               std::span<const Slot> contents, Slot space, bool pointed_to) {
  if (const clang::ArrayType* array = diag_.context().getAsArrayType(type)) {
    const auto* sized = llvm::dyn_cast<clang::ConstantArrayType>(array);
    if (sized == nullptr || sized->getSize() == 0) diag_.Refuse("an array with no fixed size");
    if (declarator.starts_with('*')) declarator = "(" + declarator + ")";
    return Spell(array->getElementType(),
                 absl::StrCat(declarator, "[", sized->getSize().getZExtValue(), "]"), contents,
                 space, pointed_to);
  }
  std::vector<std::string> words;
  if (*inference_.Qualifier(space) != '\0') words.emplace_back(inference_.Qualifier(space));
  if (type.isConstQualified() && inference_.Resolve(space) != kConstant)
    words.emplace_back("const");
  if (type.isVolatileQualified()) words.emplace_back("volatile");
  if (type->isPointerType() || type->isReferenceType()) {
    if (type.isRestrictQualified() && restricts_) words.emplace_back("restrict");
    if (!declarator.empty()) words.push_back(declarator);
    const std::string rest = absl::StrJoin(words, " ");
    const bool apart = !rest.empty() && rest[0] != '*' && !type->getPointeeType()->isArrayType();
    return Spell(type->getPointeeType(), (apart ? "* " : "*") + rest, contents.subspan(1),
                 contents[0], true);
  }
  if (const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
    words.push_back(Record(*record, contents));
  } else {
    const bool punned = pointed_to && inference_.IsPunned(type.getTypePtr());
    words.push_back(punned ? Aliasing(Scalar(type)) : Scalar(type));
  }
  const bool apart = !declarator.empty() && declarator[0] != '*';
  return absl::StrCat(absl::StrJoin(words, " "), apart ? " " : "", declarator);
}

std::string TypePrinter::Alignment(const clang::VarDecl& variable) const {
  const clang::ASTContext& context = diag_.context();
  const clang::QualType type = variable.getType();
  if (type->isReferenceType()) return "";
  uint64_t bytes =
      std::max(variable.getMaxAlignment(), context.getTypeAlign(type)) / context.getCharWidth();
  // Kernels read arrays through wider types, relying on the alignment that NVIDIA's compiler gives.
  if (inference_.realigns() && !type->isScalarType()) bytes = std::max(bytes, kWidestAccessBytes);
  if (bytes <= AlignmentOf(context, type)) return "";
  return absl::StrCat(" __attribute__((aligned(", bytes, ")))");
}

// Declares the members, with whatever attributes make C's layout match CUDA's.
std::string TypePrinter::Members(const clang::CXXRecordDecl& record, std::span<const Slot> contents,
                                 std::vector<std::string>& attributes) {
  const clang::ASTContext& context = diag_.context();
  const clang::ASTRecordLayout& layout = context.getASTRecordLayout(&record);
  const uint64_t alignment = layout.getAlignment().getQuantity();
  const bool packed = std::ranges::any_of(SubobjectsOf(record), [&](const Subobject& part) {
    const uint64_t natural = AlignmentOf(context, part.type);
    return natural > alignment || OffsetOf(layout, part) % natural != 0;
  });
  const std::string mismatch = "the layout of " + record.getNameAsString();
  std::string text;
  uint64_t end = 0;
  uint64_t strictest = 1;
  for (const Subobject& part : SubobjectsOf(record)) {
    if (part.name.empty()) continue;
    text += "  " + DeclareMutable(part.type, part.name,
                                  contents.subspan(part.first_slot, part.slot_count));
    const uint64_t offset = OffsetOf(layout, part);
    const uint64_t start = record.isUnion() ? 0 : end;
    const uint64_t natural = packed ? 1 : AlignmentOf(context, part.type);
    uint64_t needed = natural;
    while (llvm::alignTo(start, needed) < offset) needed *= 2;
    if (llvm::alignTo(start, needed) != offset || needed > alignment) diag_.Refuse(mismatch);
    if (needed != natural) absl::StrAppend(&text, " __attribute__((aligned(", needed, ")))");
    text += ";\n";
    strictest = std::max(strictest, needed);
    const clang::QualType held = part.type->isReferenceType() ? context.VoidPtrTy : part.type;
    end = std::max<uint64_t>(end, offset + context.getTypeSizeInChars(held).getQuantity());
  }
  if (text.empty()) {
    text = "  char unused;\n";
    end = 1;
  }
  if (layout.getSize() != clang::CharUnits::fromQuantity(llvm::alignTo(end, alignment))) {
    diag_.Refuse(mismatch);
  }
  if (packed) attributes.emplace_back("packed");
  if (strictest != alignment) attributes.push_back(absl::StrCat("aligned(", alignment, ")"));
  return text;
}

std::string TypePrinter::Record(const clang::CXXRecordDecl& record,
                                std::span<const Slot> contents) {
  Slots spaces;
  for (const Slot slot : contents) spaces.push_back(inference_.Resolve(slot));
  std::string& name = records_[{&record, spaces}];
  if (!name.empty()) return name;
  std::vector<std::string> attributes;
  const std::string members = Members(record, contents, attributes);
  if (inference_.IsPunned(record.getTypeForDecl()->getCanonicalTypeInternal().getTypePtr())) {
    attributes.emplace_back("may_alias");
  }
  name = names_.Global(RecordName(record));
  absl::StrAppend(&definitions_, record.isUnion() ? "typedef union " : "typedef struct ");
  if (!attributes.empty()) {
    absl::StrAppend(&definitions_, "__attribute__((", absl::StrJoin(attributes, ", "), ")) ");
  }
  absl::StrAppend(&definitions_, "{\n", members, "} ", name, ";\n\n");
  return name;
}

}  // namespace encke::kernels::to_opencl
