#include "kernels/reader/signature.h"

#include <algorithm>

#include "base/text.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Attr.h"
#include "clang/AST/ExprCXX.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/cost/walker.h"
#include "kernels/reader/device_macros.h"
#include "kernels/reader/element_type.h"
#include "kernels/reader/group_use.h"
#include "kernels/reader/images.h"
#include "kernels/reader/needs.h"
#include "kernels/reader/reach.h"
#include "kernels/reader/writes.h"

namespace encke::kernels {
namespace {

bool HasValidDeclaration(const clang::FunctionDecl& kernel, const ParseDiagnostics& notes) {
  const clang::SourceManager& sources = kernel.getASTContext().getSourceManager();
  if (kernel.isInvalidDecl() || kernel.getBody() == nullptr) return false;
  const clang::SourceLocation begin = sources.getExpansionLoc(kernel.getBeginLoc());
  const clang::SourceLocation end = sources.getExpansionLoc(kernel.getBody()->getBeginLoc());
  const auto in_declaration = [&](clang::SourceLocation error) {
    return error.isValid() && error != end && sources.isPointWithin(error, begin, end);
  };
  return std::ranges::none_of(notes.errors, in_declaration) &&
         std::ranges::all_of(kernel.parameters(), [](const clang::ParmVarDecl* parameter) {
           return !parameter->isInvalidDecl() && IsValidType(parameter->getType());
         });
}

v1::Parameter ParameterOf(const clang::ParmVarDecl& declared, bool may_write,
                          ElementDescriber& describer) {
  const clang::ASTContext& context = declared.getASTContext();
  clang::QualType type = declared.getType();
  v1::Parameter parameter;
  // The members of a parameter pack share one name, so they go by position.
  const auto& kernel = *llvm::cast<clang::FunctionDecl>(declared.getDeclContext());
  if (std::ranges::count(kernel.parameters(), declared.getName(), &clang::NamedDecl::getName) ==
      1) {
    parameter.set_name(ValidUtf8(declared.getNameAsString()));
  }
  parameter.set_type_name(
      Printable(type.getLocalUnqualifiedType().getAsString(context.getPrintingPolicy())));
  parameter.set_lanes(1);
  if (DescribeImage(declared, parameter)) return parameter;
  if (type->isOpenCLSpecificType() || IsTextureHandle(type)) {
    parameter.set_kind(type->isSamplerT() ? v1::Parameter::SAMPLER : v1::Parameter::OPAQUE);
    return parameter;
  }
  parameter.set_kind(v1::Parameter::VALUE);
  if (type->isPointerType()) {
    type = type->getPointeeType();
    const bool local = type.getAddressSpace() == clang::LangAS::opencl_local;
    parameter.set_kind(local ? v1::Parameter::LOCAL : v1::Parameter::BUFFER);
    parameter.set_constant(type.getAddressSpace() == clang::LangAS::opencl_constant);
    parameter.set_written(may_write && !parameter.constant());
  }
  describer.Describe(type, parameter);
  return parameter;
}

void AddLocalMemory(const ReachableCode& reach, v1::Signature& signature) {
  for (const clang::VarDecl* variable : reach.variables) {
    if (!variable->hasAttr<clang::CUDASharedAttr>() &&
        variable->getType().getAddressSpace() != clang::LangAS::opencl_local) {
      continue;
    }
    signature.set_uses_groups(true);
    if (variable->hasExternalStorage()) {
      signature.set_uses_dynamic_shared(true);
    } else {
      signature.set_static_local_bytes(signature.static_local_bytes() +
                                       SizeOf(variable->getASTContext(), variable->getType()));
    }
  }
}

// Clang gives a struct without an initialiser a call to its default constructor.
bool HasWrittenInitialiser(const clang::VarDecl& variable) {
  const clang::Expr* value = variable.getAnyInitializer();
  const auto* construction = llvm::dyn_cast_or_null<clang::CXXConstructExpr>(value);
  return construction != nullptr
             ? construction->getNumArgs() > 0 || construction->getParenOrBraceRange().isValid()
             : value != nullptr;
}

void AddSymbols(const ReachableCode& reach, ElementDescriber& describer, v1::Signature& signature) {
  for (const clang::VarDecl* variable : reach.variables) {
    if (!IsSymbol(*variable)) continue;
    const clang::ASTContext& context = variable->getASTContext();
    const uint64_t size = variable->isInvalidDecl() ? 0 : SizeOf(context, variable->getType());
    if (size == 0) continue;
    v1::Symbol& symbol = *signature.add_symbols();
    symbol.set_name(QualifiedName(*variable));
    symbol.set_size_bytes(size);
    describer.Describe(context.getBaseElementType(variable->getType()), *symbol.mutable_element());
    symbol.set_initialised(HasWrittenInitialiser(*variable));
  }
}

// The last of `roots`, which is the kernel, and those that code with these names could use. That is
// all but the functions and variables with other names.
std::vector<const clang::Decl*> MayBeUsed(std::vector<const clang::Decl*> roots,
                                          const NameSet& names) {
  std::erase_if(roots, [&, kernel = roots.back()](const clang::Decl* root) {
    const auto* named = llvm::dyn_cast<clang::NamedDecl>(root);
    return root != kernel &&
           (llvm::isa<clang::VarDecl>(root) || root->getAsFunction() != nullptr) &&
           !root->getDeclContext()->isRecord() && named->getIdentifier() != nullptr &&
           !names.contains(named->getNameAsString());
  });
  return roots;
}

// If the code is `partial`, the part that is missing may write any of them.
void AddVariables(const ReachableCode& reach, const std::unordered_set<const clang::Decl*>& written,
                  bool partial, v1::Signature& signature) {
  for (const clang::VarDecl* declared : reach.variables) {
    if (!IsMutableGlobal(*declared)) continue;
    v1::Variable& variable = *signature.add_variables();
    variable.set_name(ValidUtf8(QualifiedName(*declared)));
    variable.set_in_function(declared->isStaticLocal());
    variable.set_written(partial || written.contains(declared->getCanonicalDecl()));
  }
}

}  // namespace

bool IsMutableGlobal(const clang::VarDecl& variable) {
  const clang::ASTContext& context = variable.getASTContext();
  if (!variable.hasGlobalStorage() || IsBuiltIn(variable) ||
      variable.getType().isConstant(context)) {
    return false;
  }
  if (!context.getLangOpts().CUDA) {
    return variable.getType().getAddressSpace() == clang::LangAS::opencl_global;
  }
  return (variable.hasAttr<clang::CUDADeviceAttr>() || variable.isStaticLocal()) &&
         !variable.hasAttr<clang::CUDASharedAttr>() && !variable.hasAttr<clang::CUDAConstantAttr>();
}

bool IsSymbol(const clang::VarDecl& variable) {
  const auto* constant = variable.getAttr<clang::CUDAConstantAttr>();
  return constant != nullptr && !constant->isImplicit() && variable.isFileVarDecl();
}

NameSet SkippedNames(const ParseDiagnostics& notes, const ScanResult& names) {
  if (!TestsDevice(names)) return {};
  ScanResult skipped = ScanText(notes.skipped);
  skipped.code.merge(skipped.defined);
  skipped.code.merge(skipped.in_macro_bodies);
  // A header that Clang never opened may hold any of the source's code.
  if (!skipped.headers.empty()) skipped.code.insert(names.code.begin(), names.code.end());
  return std::move(skipped.code);
}

std::optional<v1::Signature> SignatureOf(const Entry& entry, const ParseDiagnostics& notes,
                                         const ScanResult& names) {
  const clang::FunctionDecl* kernel = entry.function->getDefinition();
  if (kernel == nullptr || !HasValidDeclaration(*kernel, notes)) return std::nullopt;
  clang::ASTContext& context = kernel->getASTContext();
  const ReachableCode reach = FindReachableCode({kernel});
  std::vector<const clang::Decl*> roots = UserDeclarations(context);
  roots.push_back(kernel);
  const ReachableCode everything = FindReachableCode(roots);
  // The device may compile code that is not in the tree.
  const NameSet skipped_names = SkippedNames(notes, names);
  const bool broken = !notes.errors.empty() || reach.open_ended;
  const bool partial = broken || !skipped_names.empty();

  v1::Signature signature;
  signature.set_name(ValidUtf8(entry.name));
  ElementDescriber describer(context);
  const std::unordered_set<const clang::Decl*> written = WrittenPointers(reach);
  for (const clang::ParmVarDecl* declared : kernel->parameters()) {
    v1::Parameter& parameter = *signature.add_parameters();
    parameter = ParameterOf(*declared, partial || written.contains(declared), describer);
    if (parameter.kind() == v1::Parameter::LOCAL) signature.set_uses_groups(true);
    if (parameter.kind() == v1::Parameter::IMAGE && !broken &&
        !MayAccessPixels(skipped_names, everything)) {
      parameter.set_scalar(PixelScalar(*declared, reach));
    }
  }
  if (const auto* required = kernel->getAttr<clang::ReqdWorkGroupSizeAttr>()) {
    for (const unsigned size : {required->getXDim(), required->getYDim(), required->getZDim()}) {
      signature.add_required_local(size);
    }
  }
  const auto mentions_groups = [](const NameSet& words) {
    return AnyMatchesPattern(words, kGroupBuiltIns);
  };
  if (ObservesGroups(reach) || mentions_groups(skipped_names) ||
      (broken && (mentions_groups(names.code) || mentions_groups(names.in_macro_bodies)))) {
    signature.set_uses_groups(true);
  }
  AddLocalMemory(reach, signature);
  const ReachableCode possible = broken    ? everything
                                 : partial ? FindReachableCode(MayBeUsed(roots, skipped_names))
                                           : reach;
  AddSymbols(possible, describer, signature);
  AddVariables(possible, written, partial, signature);
  SetNeeds(context.getLangOpts().CUDA ? CausesOf(reach) : CausesOf(reach, everything, roots),
           signature);
  *signature.mutable_cost() = cost::CostOf(*kernel);
  if (partial) signature.mutable_cost()->set_guessed(true);
  return signature;
}

bool OnlyProbeFailed(clang::ASTContext& context, const ParseDiagnostics& notes) {
  const clang::Decl* probe = FindProbe(context);
  return probe != nullptr && std::ranges::all_of(notes.errors, [&](clang::SourceLocation error) {
           return error.isValid() && !context.getSourceManager().isBeforeInTranslationUnit(
                                         error, probe->getLocation());
         });
}

}  // namespace encke::kernels
