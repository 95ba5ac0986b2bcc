#include "kernels/port/to_opencl/translation_unit.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"
#include "kernels/reader/ast.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr size_t kMaxInstances = 4096;
constexpr uint64_t kDynamicAlignmentBytes = 16;

std::string FunctionName(const clang::FunctionDecl& function) {
  static const std::map<std::string, const char*> kOperators = {
      {"+", "add"},     {"-", "subtract"},       {"*", "multiply"},     {"/", "divide"},
      {"+=", "add_to"}, {"-=", "subtract_from"}, {"*=", "multiply_by"}, {"/=", "divide_by"},
      {"==", "equal"},  {"!=", "unequal"},       {"<", "less"},         {">", "greater"},
      {"=", "assign"},  {"()", "call"},          {"[]", "at"}};
  std::string name = function.getNameAsString();
  if (isa<clang::CXXConstructorDecl>(function)) {
    name = "construct";
  } else if (isa<clang::CXXConversionDecl>(function)) {
    name = "convert";
  } else if (function.isOverloadedOperator()) {
    const auto found =
        kOperators.find(clang::getOperatorSpelling(function.getOverloadedOperator()));
    name = found != kOperators.end() ? found->second : "operator";
  }
  const auto* owner = dyn_cast<clang::CXXRecordDecl>(function.getDeclContext());
  if (owner == nullptr && function.isOverloadedOperator() && !function.param_empty()) {
    owner = function.getParamDecl(0)->getType().getNonReferenceType()->getAsCXXRecordDecl();
  }
  if (owner == nullptr || (owner->getName().empty() && !owner->isLambda())) return SafeName(name);
  return SafeName(
      absl::StrCat(owner->isLambda() ? "lambda" : owner->getName().ltrim('_').str(), "_", name));
}

// An array is passed as a pointer to its first element.
QualType PointerTo(const clang::VarDecl& variable) {
  const clang::ASTContext& context = variable.getASTContext();
  const QualType type = variable.getType();
  return type->isArrayType() ? context.getArrayDecayedType(type) : context.getPointerType(type);
}

std::string Pragmas(const Diagnostics& diag) {
  static const std::map<std::string, const char*> kExtensions = {
      {"fp64", "cl_khr_fp64"},
      {"int64_atomics", "cl_khr_int64_base_atomics"},
      {"cl_khr_int64_extended_atomics", "cl_khr_int64_extended_atomics"}};
  std::string text;
  for (const auto& [need, extension] : kExtensions) {
    if (diag.Needs(need))
      absl::StrAppend(&text, "#pragma OPENCL EXTENSION ", extension, " : enable\n");
  }
  return text;
}

}  // namespace

TranslationUnit::TranslationUnit(const Analysis& known)
    : analysis_(known),
      diag_(known.original.context, known.original.kernel.getLocation()),
      types_(diag_, known.inference, names_) {
  if (known.effects.Of(known.original.kernel).has_barrier) types_.DropRestrict();
}

v1::Port TranslationUnit::Print() {
  const clang::FunctionDecl& kernel = analysis_.original.kernel;
  Specialization spec{.function = &kernel,
                      .predicated = analysis_.convergence.predicated() || analysis_.loops_threads};
  for (const clang::ParmVarDecl* parameter : kernel.parameters()) {
    const Diagnostics::Scope scope(diag_, parameter->getLocation());
    spec.operands.emplace_back(types_.SlotCount(parameter->getType()), kGlobal);
  }
  Instance instance{.name = names_.Global(FunctionName(kernel))};
  AddBoundParameters();
  const std::string kernel_text = FunctionPrinter(*this, spec, "kernel", instance).Print();

  v1::Port port;
  SetNeeds(diag_.causes(), port);
  port.set_static_local_bytes(static_local_bytes_);
  v1::Program& program = *port.mutable_program();
  program.set_api(v1::API_OPENCL);
  program.set_entry(instance.name);
  program.mutable_extras()->Add(extras_.begin(), extras_.end());
  v1::ProgramFile& file = *program.add_files();
  file.set_name("port.cl");
  file.set_text(absl::StrCat(Pragmas(diag_), analysis_.loops_threads ? ThreadLoopMacros() : "",
                             "\n", types_.definitions(), tables_text_, helpers_text_,
                             functions_text_, kernel_text));
  return port;
}

const Instance& TranslationUnit::Instantiate(const Specialization& spec) {
  std::string key = absl::StrCat(reinterpret_cast<uintptr_t>(spec.function),
                                 spec.by_value ? "v" : "", spec.predicated ? "g" : "");
  for (const Slots& operand : spec.operands) {
    for (const Slot slot : operand) absl::StrAppend(&key, " ", analysis_.inference.Resolve(slot));
  }
  if (const auto found = instances_.find(key); found != instances_.end()) return found->second;
  if (instances_.size() == kMaxInstances) diag_.Refuse("more functions than a port may have");
  // Analysing the function's effects refuses recursion.
  analysis_.effects.Of(*spec.function);
  Instance& instance = instances_[key];
  instance.name = names_.Global(FunctionName(*spec.function));
  const std::string text = FunctionPrinter(*this, spec, key, instance).Print();
  absl::StrAppend(&functions_text_, text, "\n");
  return instance;
}

std::string TranslationUnit::Helper(const std::string& stem, const std::string& result,
                                    const std::string& parameters, const std::string& body) {
  std::string& name = helpers_[absl::StrCat(stem, result, parameters)];
  if (name.empty()) {
    name = names_.Global("encke_" + stem);
    absl::StrAppend(&helpers_text_, result, " ", name, parameters, " ", body, "\n\n");
  }
  return name;
}

std::string TranslationUnit::ThreadRank() {
  return Helper("rank", "uint", "(void)", R"({
  return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) +
         get_local_id(0);
})") + "()";
}

std::string TranslationUnit::BlockSize() {
  const char* side = analysis_.loops_threads ? kBlockSide : "get_local_size";
  return Helper("size", "uint", "(void)",
                absl::Substitute("{ return $0(0) * $0(1) * $0(2); }", side)) +
         "()";
}

size_t TranslationUnit::AddHidden(const clang::VarDecl& variable, const std::string& name,
                                  Slot space) {
  const QualType type = variable.getType();
  const Slots slots = {space};
  Code pointer{.text = name, .slots = slots};
  if (type->isConstantArrayType()) {
    pointer = CastOf(types_.Declare(diag_.context().getPointerType(type), "", slots), pointer);
    pointer.slots = slots;
  }
  Code lvalue = Dereferenced(pointer);
  if (type->isArrayType()) lvalue.first_element = name;
  hidden_.push_back({name, types_.Declare(PointerTo(variable), name, slots), lvalue});
  return hidden_.size() - 1;
}

size_t TranslationUnit::Shared(const clang::VarDecl& variable) {
  const std::string name = names_.Global(SafeName(variable.getNameAsString()));
  const QualType type = variable.getType();
  const std::string storage = type->isArrayType() ? name : names_.Global(name + "_storage");
  prologue_.push_back(absl::StrCat(types_.DeclareMutable(type, storage, {}, kLocal),
                                   types_.Alignment(variable), ";"));
  static_local_bytes_ += diag_.context().getTypeSizeInChars(type).getQuantity();
  const size_t index = AddHidden(variable, name, kLocal);
  if (storage != name) {
    prologue_.push_back(absl::StrCat(hidden_[index].parameter, " = &", storage, ";"));
  }
  return index;
}

size_t TranslationUnit::DynamicShared(const clang::VarDecl& variable) {
  const clang::ASTContext& context = diag_.context();
  const QualType element = context.getBaseElementType(variable.getType()).getCanonicalType();
  if (context.getTypeAlign(element) > kDynamicAlignmentBytes * context.getCharWidth()) {
    diag_.Refuse("dynamic shared memory of a type that is aligned to more than 16 bytes");
  }
  // All extern __shared__ arrays start at the same address, so different element types alias.
  if (dynamic_types_.insert(element.getTypePtr()).second && dynamic_types_.size() > 1) {
    analysis_.inference.NotePunned(element.getTypePtr());
  }
  if (dynamic_shared_.empty()) dynamic_shared_ = names_.Global("dynamic_shared");
  const size_t index =
      AddHidden(variable, names_.Global(SafeName(variable.getNameAsString())), kLocal);
  prologue_.push_back(absl::StrCat(hidden_[index].parameter, " = (",
                                   types_.Declare(PointerTo(variable), "", Slots{kLocal}), ")",
                                   dynamic_shared_, ";"));
  return index;
}

std::string TranslationUnit::Table(const clang::VarDecl& variable, const std::string& wanted) {
  std::string& name = tables_[&variable];
  if (name.empty()) {
    const Diagnostics::Scope scope(diag_, variable.getLocation());
    name = names_.Global(wanted);
    absl::StrAppend(&tables_text_, types_.Declare(variable.getType(), name, {}, kConstant),
                    types_.Alignment(variable), " = ", TableInitialiser(diag_, types_, variable),
                    ";\n\n");
  }
  return name;
}

size_t TranslationUnit::Symbol(const clang::VarDecl& variable) {
  const std::string name = names_.Global(SafeName(variable.getNameAsString()));
  prologue_.push_back(absl::StrCat("if (!", name, ") ", name, " = ",
                                   variable.getType()->isArrayType() ? "" : "&",
                                   Table(variable, name + "_initial"), ";"));
  return symbols_[QualifiedName(variable)] = AddHidden(variable, name, kConstant);
}

Code TranslationUnit::StaticVariable(const clang::VarDecl& referenced, HiddenSet& hidden) {
  const clang::VarDecl* definition = referenced.getDefinition();
  const clang::VarDecl& variable =
      definition != nullptr ? *definition : *referenced.getCanonicalDecl();
  const std::string name = variable.getNameAsString();
  if (types_.SlotCount(variable.getType()) > 0) {
    diag_.Refuse(absl::StrCat("the pointer in ", name, ", which is not a thread's own variable,"));
  }
  if (!variables_.contains(&variable)) {
    const auto is_it = [&](const v1::Symbol& symbol) {
      return symbol.name() == QualifiedName(variable);
    };
    if (variable.hasAttr<clang::CUDASharedAttr>()) {
      variables_[&variable] =
          variable.hasExternalStorage() ? DynamicShared(variable) : Shared(variable);
    } else if (definition == nullptr && variable.getAnyInitializer() == nullptr) {
      diag_.Refuse(absl::StrCat("the undefined variable ", name));
    } else if (variable.isFileVarDecl() &&
               std::ranges::any_of(analysis_.original.signature.symbols(), is_it)) {
      variables_[&variable] = Symbol(variable);
    } else if (variable.getType().isConstant(diag_.context()) ||
               variable.hasAttr<clang::CUDAConstantAttr>()) {
      return Named(Table(variable, SafeName(name)), kConstant, {});
    } else {
      diag_.Refuse(absl::StrCat("the __device__ variable ", name, ", which is not const,"));
    }
  }
  hidden.insert(variables_[&variable]);
  return hidden_[variables_[&variable]].lvalue;
}

}  // namespace encke::kernels::to_opencl
