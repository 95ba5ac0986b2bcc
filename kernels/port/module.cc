#include "kernels/port/module.h"

#include "base/text.h"
#include "clang/AST/Attr.h"
#include "clang/AST/DeclTemplate.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendActions.h"
#include "clang/Frontend/Utils.h"
#include "kernels/port/common/bound_extras.h"
#include "kernels/port/common/diagnostics.h"
#include "kernels/port/common/initial_bytes.h"
#include "kernels/port/to_opencl/to_opencl.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/mangling.h"
#include "kernels/reader/signature.h"

namespace encke::kernels {
namespace {

// Mangled names, signatures and ports are all made from one syntax tree.
class ModuleAction : public clang::SyntaxOnlyAction {
 public:
  explicit ModuleAction(v1::Module& module) : module_(module) {
    *program_.mutable_build_options() = module.source().build_options();
  }

  void ExecuteAction() override {
    SyntaxOnlyAction::ExecuteAction();
    if (getCompilerInstance().getDiagnostics().hasErrorOccurred()) return;
    Visit(*getCompilerInstance().getASTContext().getTranslationUnitDecl());
  }

 private:
  void Visit(const clang::Decl& declaration) {
    if (!visited_.insert(&declaration).second) return;
    if (llvm::isa<clang::TranslationUnitDecl, clang::NamespaceDecl, clang::LinkageSpecDecl>(
            declaration)) {
      for (const clang::Decl* inner : llvm::cast<clang::DeclContext>(declaration).decls())
        Visit(*inner);
    } else if (const auto* pattern = llvm::dyn_cast<clang::FunctionTemplateDecl>(&declaration)) {
      for (const clang::FunctionDecl* instance : pattern->specializations()) Visit(*instance);
    } else if (const auto* variables = llvm::dyn_cast<clang::VarTemplateDecl>(&declaration)) {
      for (const clang::VarDecl* instance : variables->specializations()) Visit(*instance);
    } else if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(&declaration)) {
      if (IsKernel(*function) && function->doesThisDeclarationHaveABody()) AddKernel(*function);
    } else if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(&declaration)) {
      const bool on_device = variable->hasAttr<clang::CUDADeviceAttr>() || IsSymbol(*variable);
      if (on_device && !variable->isTemplated() && variable->getDefinition() == variable) {
        AddVariable(*variable);
      }
    }
  }

  // Returns its index. One whose initial bytes are not known is left out.
  std::optional<uint32_t> AddVariable(const clang::VarDecl& variable) {
    if (const auto known = indexes_.find(&variable); known != indexes_.end()) return known->second;
    std::optional<std::string> initial = InitialBytes(variable);
    if (!initial) return std::nullopt;
    v1::Module::Variable& added = *module_.add_variables();
    added.set_name(MangledName(variable));
    added.set_size_bytes(
        variable.getASTContext().getTypeSizeInChars(variable.getType()).getQuantity());
    added.set_initial(*std::move(initial));
    added.set_managed(
        llvm::any_of(variable.specific_attrs<clang::AnnotateAttr>(),
                     [](const auto* note) { return note->getAnnotation() == "managed"; }));
    return indexes_[&variable] = module_.variables_size() - 1;
  }

  void AddKernel(const clang::FunctionDecl& function) {
    v1::CompiledKernel& kernel = *module_.add_kernels();
    kernel.set_name(MangledName(function));
    v1::Signature& signature = *kernel.mutable_signature();
    signature = SignatureOf({&function, QualifiedName(function)}, {}, {}).value_or(v1::Signature());
    const Original original{function.getASTContext(), function, program_, signature, true};
    std::vector<BoundExtra> bound;
    try {
      bound = FindBoundExtras(original);
    } catch (const Refusal& refusal) {
      // No device can then run it.
      kernel.mutable_port()->set_refusal(Printable(refusal.reason));
      return kernel.clear_signature();
    }
    for (BoundExtra& one : bound) {
      if (one.variable != nullptr) one.extra.set_variable(AddVariable(*one.variable).value());
      *kernel.add_extras() = one.extra;
    }
    try {
      *kernel.mutable_port() = to_opencl::PortToOpenCl(original);
    } catch (const Refusal& refusal) {
      kernel.mutable_port()->set_refusal(Printable(refusal.reason));
    }
    signature.clear_symbols();
    signature.clear_variables();
  }

  v1::Module& module_;
  v1::Program program_;
  std::set<const clang::Decl*> visited_;
  std::map<const clang::VarDecl*, uint32_t> indexes_;
};

}  // namespace

std::optional<v1::Module> CompileModule(const v1::KernelSource& source,
                                        std::span<const char* const> command) {
  std::shared_ptr<clang::CompilerInvocation> invocation =
      clang::createInvocation({command.data(), command.size()});
  if (invocation == nullptr) return std::nullopt;
  clang::CompilerInstance compiler;
  compiler.setInvocation(std::move(invocation));
  compiler.createDiagnostics();
  v1::Module module;
  *module.mutable_source() = source;
  ModuleAction action(module);
  return compiler.ExecuteAction(action) ? std::optional(std::move(module)) : std::nullopt;
}

}  // namespace encke::kernels
