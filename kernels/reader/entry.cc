#include "kernels/reader/entry.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "clang/AST/Attr.h"
#include "clang/AST/DeclTemplate.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/reader/ast.h"
#include "kernels/reader/mangling.h"

namespace encke::kernels {
namespace {

constexpr char kProbeName[] = "__encke_entry";
constexpr size_t kMaxListedKernels = 32;

struct KernelInfo {
  const clang::FunctionDecl* function;
  // Includes namespaces and, for an instance of a template, its arguments.
  std::string name;
  // Empty for a template.
  std::string mangled;
};

KernelInfo InfoOf(const clang::FunctionDecl& function) {
  clang::ASTContext& context = function.getASTContext();
  KernelInfo info = {&function, QualifiedName(function)};
  if (function.isTemplated()) return info;
  const bool mangles = context.getLangOpts().CUDA && !function.isInvalidDecl();
  info.mangled = mangles ? MangledName(function) : function.getNameAsString();
  return info;
}

// Lists a template's instances in its place, if the source makes any.
std::vector<KernelInfo> KernelsOf(clang::ASTContext& context) {
  std::vector<KernelInfo> kernels;
  for (const clang::Decl* declaration : UserDeclarations(context)) {
    const clang::FunctionDecl* function = declaration->getAsFunction();
    if (function == nullptr || !IsKernel(*function) || !function->doesThisDeclarationHaveABody() ||
        function->isFunctionTemplateSpecialization()) {
      continue;
    }
    const clang::FunctionTemplateDecl* pattern = function->getDescribedFunctionTemplate();
    if (pattern == nullptr || pattern->specializations().empty()) {
      kernels.push_back(InfoOf(*function));
      continue;
    }
    for (const clang::FunctionDecl* instance : pattern->specializations()) {
      kernels.push_back(InfoOf(*instance));
    }
  }
  return kernels;
}

bool IsOverloaded(const KernelInfo& kernel, const std::vector<KernelInfo>& kernels) {
  return std::ranges::count(kernels, kernel.name, &KernelInfo::name) > 1;
}

std::string ListOf(const std::vector<KernelInfo>& kernels) {
  std::vector<std::string> names;
  for (const KernelInfo& kernel : kernels) {
    if (names.size() == kMaxListedKernels) {
      names.emplace_back("...");
      break;
    }
    if (kernel.mangled.empty()) {
      names.push_back(kernel.name + "<...>");
    } else {
      names.push_back(IsOverloaded(kernel, kernels) ? kernel.mangled : kernel.name);
    }
  }
  return absl::StrJoin(names, ", ");
}

const clang::FunctionDecl* ProbedKernel(clang::ASTContext& context) {
  const auto* probe = llvm::dyn_cast_or_null<clang::VarDecl>(FindProbe(context));
  if (probe == nullptr || probe->getInit() == nullptr) return nullptr;
  const clang::Expr* named = probe->getInit()->IgnoreParenCasts();
  if (const auto* address = llvm::dyn_cast<clang::UnaryOperator>(named)) {
    named = address->getSubExpr()->IgnoreParenCasts();
  }
  const auto* reference = llvm::dyn_cast<clang::DeclRefExpr>(named);
  const clang::FunctionDecl* function =
      reference == nullptr ? nullptr : reference->getDecl()->getAsFunction();
  return function != nullptr && IsKernel(*function) ? function : nullptr;
}

// A full name wins over one without its namespaces and template arguments.
std::vector<KernelInfo> Matching(std::vector<KernelInfo> kernels, const std::string& entry) {
  if (entry.empty()) return kernels;
  const auto exact = [&](const KernelInfo& k) { return k.name == entry || k.mangled == entry; };
  const bool any_exact = std::ranges::any_of(kernels, exact);
  std::erase_if(kernels, [&](const KernelInfo& k) {
    if (any_exact) return !exact(k);
    if (Demangled(entry) != entry) return !MeanTheSame(k.mangled, entry);
    return k.function->getNameAsString() != entry && !absl::StartsWith(k.name, entry + "<");
  });
  return kernels;
}

absl::Status MissingTemplateArguments(const KernelInfo& kernel, const NameSet& launched) {
  const std::string plain = kernel.function->getNameAsString();
  std::vector<std::string> options;
  for (const std::string& instance : launched) {
    if (!absl::StartsWith(instance, plain + "<") || options.size() == kMaxListedKernels) continue;
    options.push_back(absl::StrCat("--kernel '", kernel.name, instance.substr(plain.size()), "'"));
  }
  return Invalid(kernel.name, " is a template: name it with its arguments, as ",
                 options.empty() ? "in --kernel '" + kernel.name + "<float>'"
                                 : "the host code does: " + absl::StrJoin(options, " or "));
}

void AddUserDeclarations(const clang::DeclContext& scope, const clang::SourceManager& sources,
                         std::vector<const clang::Decl*>& found) {
  for (const clang::Decl* declaration : scope.decls()) {
    if (declaration->isImplicit() ||
        sources.isInSystemHeader(sources.getExpansionLoc(declaration->getLocation()))) {
      continue;
    }
    if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
      AddUserDeclarations(*llvm::cast<clang::DeclContext>(declaration), sources, found);
    } else {
      found.push_back(declaration);
    }
  }
}

}  // namespace

bool IsKernel(const clang::FunctionDecl& function) {
  // The reader's prelude turns __global__ into an annotation.
  return function.hasAttr<clang::OpenCLKernelAttr>() || function.hasAttr<clang::CUDAGlobalAttr>() ||
         llvm::any_of(function.specific_attrs<clang::AnnotateAttr>(),
                      [](const clang::AnnotateAttr* annotation) {
                        return annotation->getAnnotation() == "kernel";
                      });
}

std::vector<const clang::Decl*> UserDeclarations(clang::ASTContext& context) {
  std::vector<const clang::Decl*> found;
  AddUserDeclarations(*context.getTranslationUnitDecl(), context.getSourceManager(), found);
  return found;
}

std::string EntryProbe(const std::string& entry) {
  const std::string name = Demangled(entry);
  if (!absl::StrContains(name, '<') || IsForLambda(entry)) return "";
  return absl::StrCat("\n#line 1 \"<kernel name>\"\nauto* const ", kProbeName, " = ", name, ";\n");
}

const clang::Decl* FindProbe(clang::ASTContext& context) {
  for (const clang::Decl* declaration : context.getTranslationUnitDecl()->decls()) {
    const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
    if (variable != nullptr && variable->getNameAsString() == kProbeName) return variable;
  }
  return nullptr;
}

absl::StatusOr<Entry> FindEntry(clang::ASTContext& context, const std::string& entry,
                                const NameSet& launched) {
  // For a mangled name the probe only instantiates the template. The full name is matched below.
  const clang::FunctionDecl* probed = ProbedKernel(context);
  if (probed != nullptr && Demangled(entry) == entry) return Entry{probed, entry, entry};
  const std::vector<KernelInfo> kernels = KernelsOf(context);
  if (kernels.empty()) {
    return Invalid("the source has no kernel: it must define a function marked ",
                   context.getLangOpts().CUDA ? "__global__" : "__kernel");
  }
  const std::vector<KernelInfo> matches = Matching(kernels, entry);
  if (matches.empty()) {
    return Invalid("the source has no kernel '", entry, "': it has ", ListOf(kernels));
  }
  if (matches.size() > 1) {
    return Invalid("the source has ", matches.size(), " kernels",
                   entry.empty() ? "" : " called " + entry,
                   ": name one with --kernel: ", ListOf(matches));
  }
  const KernelInfo& kernel = matches.front();
  if (kernel.mangled.empty()) return MissingTemplateArguments(kernel, launched);
  return Entry{kernel.function, kernel.name,
               IsOverloaded(kernel, kernels) ? kernel.mangled : kernel.name};
}

}  // namespace encke::kernels
