#include "kernels/port/common/bound_extras.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clang/AST/RecordLayout.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/common/initial_bytes.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/signature.h"

namespace encke::kernels {
namespace {

// OpenCL promises 1,024 bytes of arguments, but the devices that are in use take at least twice
// that. A launch that is past a device's limit is refused there.
constexpr size_t kMaxBoundExtras = 256;

class ExtraFinder {
 public:
  explicit ExtraFinder(const Original& original)
      : original_(original),
        diag_(original.context, original.kernel.getLocation()),
        reach_(FindReachableCode({&original.kernel})) {}

  std::vector<BoundExtra> Run() && {
    for (const clang::ParmVarDecl* parameter : original_.kernel.parameters()) {
      parameter_ = parameter->getFunctionScopeIndex();
      if (!parameter->getType()->isPointerType()) {
        Walk(parameter->getType(), 0);
      } else if (original_.in_program) {
        Add(v1::Extra::OFFSET).extra.set_parameter(parameter_);
      }
    }
    for (const clang::VarDecl* variable : reach_.variables) {
      if (IsMutableGlobal(*variable) || (original_.in_program && IsSymbol(*variable))) {
        AddVariable(*variable);
      }
    }
    return std::move(found_);
  }

 private:
  bool Calls(llvm::StringRef name) const {
    return llvm::any_of(reach_.functions, [&](const clang::FunctionDecl* function) {
      return function->getNameAsString() == name;
    });
  }

  BoundExtra& Add(v1::Extra::Kind kind) {
    if (found_.size() == kMaxBoundExtras) diag_.Refuse("too many pointers and variables");
    found_.emplace_back().extra.set_kind(kind);
    return found_.back();
  }

  void AddBuffer(v1::Extra::Kind kind, uint64_t offset, bool written) {
    const size_t position = original_.kernel.getNumParams() + found_.size();
    BoundExtra& buffer = Add(kind);
    buffer.path = path_;
    buffer.extra.set_parameter(parameter_);
    buffer.extra.set_offset_bytes(offset);
    buffer.extra.set_written(written);
    Add(v1::Extra::OFFSET).extra.set_parameter(position);
  }

  // An object is a plain integer, and a template may hide its name. So any such value may be one.
  bool MayBeTexture(clang::QualType type) const {
    return samples_ && type->isSpecificBuiltinType(clang::BuiltinType::ULongLong);
  }

  void WalkInto(BoundExtra::Step step, clang::QualType type, uint64_t offset) {
    path_.push_back(step);
    Walk(type, offset);
    path_.pop_back();
  }

  void Walk(clang::QualType type, uint64_t offset) {
    if (type->isPointerType() || type->isReferenceType()) {
      AddBuffer(v1::Extra::POINTER, offset, /*written=*/true);
    } else if (MayBeTexture(type)) {
      AddBuffer(v1::Extra::TEXELS, offset, Calls("__encke_surface_of"));
      Add(v1::Extra::TEXTURE).extra.set_size_bytes(SizeOfType(TextureLayoutType(context_)));
    } else if (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
      const clang::QualType element = array->getElementType();
      const size_t before = found_.size();
      for (uint64_t i = 0; i < array->getZExtSize() && (i == 0 || found_.size() > before); ++i) {
        WalkInto(i, element, offset + i * SizeOfType(element));
      }
    } else if (const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
      if (record->getNumVBases() > 0) diag_.Refuse("a parameter with a virtual base");
      const clang::ASTRecordLayout& layout = context_.getASTRecordLayout(record);
      for (const clang::CXXBaseSpecifier& base : record->bases()) {
        const auto within = layout.getBaseClassOffset(base.getType()->getAsCXXRecordDecl());
        WalkInto(base.getType(), base.getType(), offset + within.getQuantity());
      }
      for (const clang::FieldDecl* field : record->fields()) {
        if (field->isBitField()) continue;
        WalkInto(field, field->getType(), offset + context_.getFieldOffset(field) / 8);
      }
    }
  }

  void AddVariable(const clang::VarDecl& variable) {
    const Diagnostics::Scope scope(diag_, variable.getLocation());
    const std::string name = ValidUtf8(QualifiedName(variable));
    if (variable.hasDefinition() == clang::VarDecl::DeclarationOnly) {
      diag_.Refuse("the undefined variable " + name);
    }
    const std::optional<std::string> initial = InitialBytes(variable);
    if (!initial) diag_.Refuse("the initialiser of " + name);
    BoundExtra& bound = Add(v1::Extra::VARIABLE);
    bound.variable = &variable;
    bound.extra.set_name(name);
    bound.extra.set_size_bytes(SizeOfType(variable.getType()));
    if (!original_.in_program) bound.extra.set_initial(*initial);
    bound.extra.set_written(llvm::any_of(original_.signature.variables(), [&](const auto& used) {
      return used.name() == name && used.written();
    }));
  }

  uint64_t SizeOfType(clang::QualType type) const {
    return context_.getTypeSizeInChars(type).getQuantity();
  }

  const Original& original_;
  clang::ASTContext& context_ = original_.context;
  Diagnostics diag_;
  const ReachableCode reach_;
  const bool samples_ = Calls("__encke_layout_of");
  unsigned parameter_ = 0;
  std::vector<BoundExtra::Step> path_;
  std::vector<BoundExtra> found_;
};

}  // namespace

std::vector<BoundExtra> FindBoundExtras(const Original& original) {
  return ExtraFinder(original).Run();
}

clang::QualType TextureLayoutType(clang::ASTContext& context) {
  const auto found =
      context.getTranslationUnitDecl()->lookup(&context.Idents.get("__encke_texture"));
  return context.getRecordType(found.find_first<clang::CXXRecordDecl>());
}

}  // namespace encke::kernels
