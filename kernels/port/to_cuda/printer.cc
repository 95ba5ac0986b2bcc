// Printer: the kernel, the functions that it calls, and variables.
#include "kernels/port/to_cuda/printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_cuda {
namespace {

// CUDA's limits. Of its 64 KiB of constant memory, some is left for encke_launch and for padding.
constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;
constexpr uint64_t kMaxConstantBytes = 60 << 10;
constexpr uint64_t kMaxBlockThreads = 1024;
// The alignment of encke_shared, and of each __local argument within it.
constexpr uint64_t kSharedAlignment = 128;

bool IsInLocalMemory(QualType type) {
  return type.getAddressSpace() == clang::LangAS::opencl_local;
}

bool IsInConstantMemory(const clang::VarDecl& variable) {
  return variable.getType().getAddressSpace() == clang::LangAS::opencl_constant;
}

bool OutlivesKernel(const clang::VarDecl& variable) {
  return !IsInLocalMemory(variable.getType()) &&
         (variable.hasGlobalStorage() || IsInConstantMemory(variable));
}

std::string LaunchBounds(const clang::FunctionDecl& kernel) {
  const auto* required = kernel.getAttr<clang::ReqdWorkGroupSizeAttr>();
  if (required == nullptr) return "";
  const uint64_t threads =
      uint64_t{required->getXDim()} * required->getYDim() * required->getZDim();
  // No device accepts a larger block, and the broker reports that, so the bound is left out.
  return threads > kMaxBlockThreads ? "" : absl::StrCat("__launch_bounds__(", threads, ") ");
}

bool EndsInReturn(const Stmt& body) {
  return llvm::isa_and_nonnull<clang::ReturnStmt>(
      llvm::cast<clang::CompoundStmt>(body).body_back());
}

}  // namespace

PrintResult Printer::Print() && {
  const std::string kernel = Kernel();
  if (!constants_.empty()) constants_ += "\n";
  result_.code = types_.Records() + constants_ + functions_ + kernel;
  result_.uses_int128 = types_.uses_int128();
  return std::move(result_);
}

std::string Printer::Kernel() {
  const clang::FunctionDecl& kernel = original_.kernel;
  function_ = &kernel;
  finished_[&kernel] = false;
  result_.entry = names_.Entry(kernel);
  result_.guarded =
      !original_.signature.uses_groups() && original_.signature.required_local().empty();

  std::string body = result_.guarded ? "  if (cl::past_global_size()) return;\n" : "";
  std::vector<std::string> parameters;
  for (const clang::ParmVarDecl* parameter : kernel.parameters()) {
    parameters.push_back(KernelParameter(*parameter, body));
  }
  body += PlaceLocalMemory();
  BlockContents(*kernel.getBody(), 1, body);
  return absl::StrCat("extern \"C\" __global__ void ", LaunchBounds(kernel),
                      CallOf(result_.entry, parameters).text, " {\n", body, "}\n");
}

std::string Printer::KernelParameter(const clang::ParmVarDecl& parameter, std::string& prologue) {
  diag_.location() = parameter.getLocation();
  const QualType type = parameter.getType();
  const std::string& name = names_.Local(parameter);
  if (!type->isPointerType()) return types_.Declare(type, name);
  const QualType target = type->getPointeeType();
  if (!IsInLocalMemory(target)) {
    // Keep restrict only on pointers to const. On others, it would let loads move across a barrier.
    const bool can_restrict = type.isRestrictQualified() && target.isConstQualified();
    return types_.Declare(type, can_restrict ? "__restrict__ " + name : name);
  }
  const std::string offset = names_.Unique(name + "_offset");
  absl::StrAppend(&prologue, "  ", types_.Declare(type, name), " = (", types_.Spell(type),
                  ")(encke_shared + ", offset, ");\n");
  return "unsigned " + offset;
}

// Declares the kernel's __local variables, which OpenCL allows only in its outermost block. If they
// exceed CUDA's limit on static shared memory, they go into dynamic shared memory.
std::string Printer::PlaceLocalMemory() {
  std::string fixed;
  std::string dynamic;
  uint64_t end = 0;
  for (const clang::Decl* declaration : original_.kernel.decls()) {
    const auto* variable = dyn_cast<clang::VarDecl>(declaration);
    if (variable == nullptr || !IsInLocalMemory(variable->getType())) continue;
    diag_.location() = variable->getLocation();
    const QualType type = types_.WithoutConst(variable->getType());
    const std::string& name = names_.Local(*variable);
    const uint64_t alignment = context_.getDeclAlign(variable).getQuantity();
    if (alignment > kSharedAlignment) Refuse("local memory aligned to more than 128 bytes");
    const uint64_t bytes = context_.getTypeSizeInChars(type).getQuantity();
    const uint64_t offset = llvm::alignTo(end, alignment);
    end = offset + bytes;
    result_.static_local_bytes += bytes;
    absl::StrAppend(&fixed, "  __shared__ ", types_.DeclareAligned(*variable, type, name), ";\n");
    absl::StrAppend(&dynamic, "  auto& ", name, " = *(", types_.Declare(type, "*"),
                    ")(encke_shared + ", offset, ");\n");
  }
  if (end <= kMaxStaticSharedBytes) return fixed;
  result_.reserved_shared_bytes = llvm::alignTo(end, kSharedAlignment);
  return dynamic;
}

std::string Printer::FunctionName(const clang::FunctionDecl& definition) {
  const std::string& name = names_.Global(definition);
  if (const auto [entry, is_new] = finished_.emplace(&definition, false); !is_new) {
    if (!entry->second) Refuse("recursion");
    return name;
  }
  const llvm::SaveAndRestore caller(function_, &definition);
  const llvm::SaveAndRestore call(diag_.location(), definition.getLocation());
  if (definition.isVariadic()) Refuse("a function with variable arguments");
  std::vector<std::string> parameters;
  for (const clang::ParmVarDecl* parameter : definition.parameters()) {
    diag_.location() = parameter->getLocation();
    parameters.push_back(types_.Declare(parameter->getType(), names_.Local(*parameter)));
  }
  const QualType result = definition.getReturnType().getUnqualifiedType();
  std::string text =
      "__device__ inline " + types_.Declare(result, CallOf(name, parameters).text) + " {\n";
  BlockContents(*definition.getBody(), 1, text);
  // C, unlike C++, lets a function end without its result if the caller ignores that.
  if (!result->isVoidType() && !EndsInReturn(*definition.getBody())) text += "  return {};\n";
  functions_ += text + "}\n\n";
  finished_[&definition] = true;
  return name;
}

std::string Printer::ConstantName(const clang::VarDecl& variable) {
  const std::string& name = names_.Global(variable);
  if (!finished_.emplace(variable.getCanonicalDecl(), true).second) return name;
  const clang::VarDecl* defined = &variable;
  const Expr* value = variable.getAnyInitializer(defined);
  const llvm::SaveAndRestore use(diag_.location(), defined->getLocation());
  const QualType type = defined->getType();
  const std::string declared = types_.DeclareAligned(*defined, type, name);
  if (!IsInConstantMemory(variable) && !type.isConstant(context_)) {
    Refuse("a mutable program-scope variable");
  }
  if (value == nullptr) Refuse("a constant without a value");

  const uint64_t end =
      llvm::alignTo(constant_bytes_, context_.getDeclAlign(defined).getQuantity()) +
      context_.getTypeSizeInChars(type).getQuantity();
  const bool fits = end <= kMaxConstantBytes;
  if (fits) constant_bytes_ = end;
  const std::string initialiser = Initialiser(*value, true);
  absl::StrAppend(&constants_, fits ? "__constant__ " : "__device__ ", declared, " = ", initialiser,
                  ";\n");
  return name;
}

Code Printer::Reference(const clang::DeclRefExpr& reference) {
  if (const auto* variable = dyn_cast<clang::VarDecl>(reference.getDecl())) {
    return {OutlivesKernel(*variable) ? ConstantName(*variable) : names_.Local(*variable)};
  }
  const auto* enumerator = dyn_cast<clang::EnumConstantDecl>(reference.getDecl());
  if (enumerator == nullptr) Refuse("a pointer to a function");
  // C++ converts and promotes enumerations differently from C, so the port uses plain integers.
  const std::string& name = names_.Global(*enumerator);
  if (finished_.emplace(enumerator, true).second) {
    absl::StrAppend(&constants_, "constexpr ", types_.Spell(reference.getType()), " ", name, " = ",
                    Integer(enumerator->getInitVal(), reference.getType()).text, ";\n");
  }
  return {name};
}

// Returns the declaration, or nothing if the port declares the variable elsewhere. C++ forbids a
// jump past an initialiser, so a variable that is `jumped_over` is assigned separately.
std::string Printer::Variable(const clang::VarDecl& variable, bool jumped_over) {
  diag_.location() = variable.getLocation();
  if (OutlivesKernel(variable)) return "";
  if (IsInLocalMemory(variable.getType())) {
    if (function_ != &original_.kernel) Refuse("local memory in a kernel that another calls");
    return "";
  }
  if (variable.hasAttr<clang::CleanupAttr>()) Refuse("a cleanup attribute");
  const std::string& name = names_.Local(variable);
  const QualType type = variable.getType();
  const Expr* value = variable.getInit();
  const bool assigned_later = value == nullptr || jumped_over;
  const std::string declared =
      types_.DeclareAligned(variable, assigned_later ? types_.WithoutConst(type) : type, name);
  if (value == nullptr) return declared + ";";
  const bool converts = type->isIntegerType() && !isa<clang::InitListExpr>(value);
  const std::string initialiser =
      converts ? Expression(*value).As(Code::kInfix) : Initialiser(*value, false);
  if (!jumped_over) return absl::StrCat(declared, " = ", initialiser, ";");
  if (!type->isArrayType()) return absl::StrCat(declared, "; ", name, " = ", initialiser, ";");
  const std::string copy = names_.Unique(name + "_value");
  return absl::StrCat(declared, "; { ", types_.Declare(type, copy), " = ", initialiser,
                      "; ::memcpy((void*)", name, ", (const void*)", copy, ", sizeof ", name,
                      "); }");
}

}  // namespace encke::kernels::to_cuda
