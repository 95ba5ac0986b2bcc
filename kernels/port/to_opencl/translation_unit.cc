#include "kernels/port/to_opencl/translation_unit.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Attr.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"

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
  if (llvm::isa<clang::CXXConstructorDecl>(function)) {
    name = "construct";
  } else if (llvm::isa<clang::CXXConversionDecl>(function)) {
    name = "convert";
  } else if (function.isOverloadedOperator()) {
    const auto found =
        kOperators.find(clang::getOperatorSpelling(function.getOverloadedOperator()));
    name = found != kOperators.end() ? found->second : "operator";
  }
  const auto* owner = llvm::dyn_cast<clang::CXXRecordDecl>(function.getDeclContext());
  if (owner == nullptr && function.isOverloadedOperator() && !function.param_empty()) {
    owner = function.getParamDecl(0)->getType().getNonReferenceType()->getAsCXXRecordDecl();
  }
  if (owner == nullptr || (owner->getName().empty() && !owner->isLambda())) return Escaped(name);
  return Escaped(
      absl::StrCat(owner->isLambda() ? "lambda" : owner->getName().ltrim('_').str(), "_", name));
}

std::string SymbolName(const clang::VarDecl& variable) {
  clang::PrintingPolicy policy = variable.getASTContext().getPrintingPolicy();
  policy.SuppressUnwrittenScope = true;
  std::string name;
  llvm::raw_string_ostream stream(name);
  variable.getNameForDiagnostic(stream, policy, true);
  return name;
}

// An array is passed as a pointer to its first element.
clang::QualType PointerTo(const clang::VarDecl& variable) {
  const clang::ASTContext& context = variable.getASTContext();
  const clang::QualType type = variable.getType();
  return type->isArrayType() ? context.getArrayDecayedType(type) : context.getPointerType(type);
}

std::string Pragmas(const Site& site) {
  static const std::map<std::string, const char*> kExtensions = {
      {"fp64", "cl_khr_fp64"},
      {"int64_atomics", "cl_khr_int64_base_atomics"},
      {"cl_khr_int64_extended_atomics", "cl_khr_int64_extended_atomics"}};
  std::string text;
  for (const auto& [need, extension] : kExtensions) {
    if (site.Needs(need))
      absl::StrAppend(&text, "#pragma OPENCL EXTENSION ", extension, " : enable\n");
  }
  return text;
}

}  // namespace

Unit::Unit(const Knowledge& known)
    : knowledge_(known),
      site_(known.original.context, known.original.kernel.getLocation()),
      types_(site_, known.inference, names_) {
  if (known.effects.Of(known.original.kernel).waits) types_.DropRestrict();
}

v1::Port Unit::Print() {
  const clang::FunctionDecl& kernel = knowledge_.original.kernel;
  Request request{.function = &kernel, .guarded = knowledge_.convergence.guarded()};
  for (const clang::ParmVarDecl* parameter : kernel.parameters()) {
    const Site::Visit visit(site_, parameter->getLocation());
    const clang::QualType type = parameter->getType();
    const size_t buffers = type->isPointerType() ? 1 : 0;
    if (types_.SlotCount(type) != buffers) {
      site_.Refuse(absl::StrCat("the pointer within the parameter ", parameter->getName().str()));
    }
    request.operands.emplace_back(buffers, kGlobal);
  }
  Instance instance{.name = names_.Global(FunctionName(kernel))};
  const std::string kernel_text = Body(*this, request, "kernel", instance).Print();

  v1::Port port;
  site_.AddNeeds(port);
  port.set_static_local_bytes(static_local_bytes_);
  v1::Program& program = *port.mutable_program();
  program.set_api(v1::API_OPENCL);
  program.set_entry(instance.name);
  program.mutable_extras()->Add(extras_.begin(), extras_.end());
  v1::ProgramFile& file = *program.add_files();
  file.set_name("port.cl");
  file.set_text(absl::StrCat(Pragmas(site_), "\n", types_.definitions(), tables_text_,
                             helpers_text_, functions_text_, kernel_text));
  return port;
}

const Instance& Unit::Instantiate(const Request& request) {
  std::string key = absl::StrCat(reinterpret_cast<uintptr_t>(request.function),
                                 request.by_value ? "v" : "", request.guarded ? "g" : "");
  for (const Slots& operand : request.operands) {
    for (const Slot slot : operand) absl::StrAppend(&key, " ", knowledge_.inference.Resolve(slot));
  }
  if (const auto found = instances_.find(key); found != instances_.end()) return found->second;
  if (instances_.size() == kMaxInstances) site_.Refuse("more functions than a port may have");
  // Asking for its effects refuses recursion.
  knowledge_.effects.Of(*request.function);
  Instance& instance = instances_[key];
  instance.name = names_.Global(FunctionName(*request.function));
  const std::string text = Body(*this, request, key, instance).Print();
  absl::StrAppend(&functions_text_, text, "\n");
  return instance;
}

std::string Unit::Helper(const std::string& stem, const std::string& result,
                         const std::string& parameters, const std::string& body) {
  std::string& name = helpers_[absl::StrCat(stem, result, parameters)];
  if (name.empty()) {
    name = names_.Global("encke_" + stem);
    absl::StrAppend(&helpers_text_, result, " ", name, parameters, " ", body, "\n\n");
  }
  return name;
}

size_t Unit::Hide(const clang::VarDecl& variable, const std::string& name, Slot home) {
  const clang::QualType type = variable.getType();
  const Slots slots = {home};
  Code pointer{.text = name, .slots = slots};
  if (type->isConstantArrayType()) {
    pointer = CastTo(types_.Declare(site_.context().getPointerType(type), "", slots), pointer);
    pointer.slots = slots;
  }
  Code place = Dereferenced(pointer);
  if (type->isArrayType()) place.first_element = name;
  hidden_.push_back({name, types_.Declare(PointerTo(variable), name, slots), place});
  return hidden_.size() - 1;
}

size_t Unit::Shared(const clang::VarDecl& variable) {
  const std::string name = names_.Global(Escaped(variable.getNameAsString()));
  const clang::QualType type = variable.getType();
  const std::string storage = type->isArrayType() ? name : names_.Global(name + "_storage");
  prologue_.push_back(absl::StrCat(types_.DeclareMutable(type, storage, {}, kLocal),
                                   types_.Alignment(variable), ";"));
  static_local_bytes_ += site_.context().getTypeSizeInChars(type).getQuantity();
  const size_t index = Hide(variable, name, kLocal);
  if (storage != name) {
    prologue_.push_back(absl::StrCat(hidden_[index].parameter, " = &", storage, ";"));
  }
  return index;
}

size_t Unit::DynamicShared(const clang::VarDecl& variable) {
  const clang::ASTContext& context = site_.context();
  const clang::QualType element = context.getBaseElementType(variable.getType()).getCanonicalType();
  if (context.getTypeAlign(element) > kDynamicAlignmentBytes * context.getCharWidth()) {
    site_.Refuse("dynamic shared memory of a type that is aligned to more than 16 bytes");
  }
  // They all start at the same address.
  if (dynamic_types_.insert(element.getTypePtr()).second && dynamic_types_.size() > 1) {
    knowledge_.inference.NotePunned(element.getTypePtr());
  }
  if (dynamic_shared_.empty()) dynamic_shared_ = names_.Global("dynamic_shared");
  const size_t index = Hide(variable, names_.Global(Escaped(variable.getNameAsString())), kLocal);
  prologue_.push_back(absl::StrCat(hidden_[index].parameter, " = (",
                                   types_.Declare(PointerTo(variable), "", Slots{kLocal}), ")",
                                   dynamic_shared_, ";"));
  return index;
}

std::string Unit::Table(const clang::VarDecl& variable, const std::string& wanted) {
  std::string& name = tables_[&variable];
  if (name.empty()) {
    const Site::Visit visit(site_, variable.getLocation());
    name = names_.Global(wanted);
    absl::StrAppend(&tables_text_, types_.Declare(variable.getType(), name, {}, kConstant),
                    types_.Alignment(variable), " = ", TableInitialiser(site_, types_, variable),
                    ";\n\n");
  }
  return name;
}

size_t Unit::Symbol(const clang::VarDecl& variable) {
  const std::string name = names_.Global(Escaped(variable.getNameAsString()));
  prologue_.push_back(absl::StrCat("if (!", name, ") ", name, " = ",
                                   variable.getType()->isArrayType() ? "" : "&",
                                   Table(variable, name + "_initial"), ";"));
  return symbols_[SymbolName(variable)] = Hide(variable, name, kConstant);
}

Code Unit::Static(const clang::VarDecl& mentioned, Passed& passed) {
  const clang::VarDecl* definition = mentioned.getDefinition();
  const clang::VarDecl& variable =
      definition != nullptr ? *definition : *mentioned.getCanonicalDecl();
  const std::string name = variable.getNameAsString();
  if (types_.SlotCount(variable.getType()) > 0) {
    site_.Refuse(absl::StrCat("the pointer in ", name, ", which is not a thread's own variable,"));
  }
  if (!variables_.contains(&variable)) {
    const auto is_it = [&](const v1::Symbol& symbol) {
      return symbol.name() == SymbolName(variable);
    };
    if (variable.hasAttr<clang::CUDASharedAttr>()) {
      variables_[&variable] =
          variable.hasExternalStorage() ? DynamicShared(variable) : Shared(variable);
    } else if (definition == nullptr && variable.getAnyInitializer() == nullptr) {
      site_.Refuse(absl::StrCat("the undefined variable ", name));
    } else if (variable.isFileVarDecl() &&
               std::ranges::any_of(knowledge_.original.signature.symbols(), is_it)) {
      variables_[&variable] = Symbol(variable);
    } else if (variable.getType().isConstant(site_.context()) ||
               variable.hasAttr<clang::CUDAConstantAttr>()) {
      return Named(Table(variable, Escaped(name)), kConstant, {});
    } else {
      site_.Refuse(absl::StrCat("the __device__ variable ", name, ", which is not const,"));
    }
  }
  passed.insert(variables_[&variable]);
  return hidden_[variables_[&variable]].place;
}

size_t Unit::Counter(std::optional<size_t>& index, const std::string& wanted, Slot home) {
  if (!index) {
    index = hidden_.size();
    const std::string name = names_.Global(wanted);
    hidden_.push_back({name, absl::StrCat(knowledge_.inference.Qualifier(home), " int* ", name)});
    if (home == kLocal) {
      prologue_.push_back(absl::StrCat("__local int ", name, "[1];"));
      static_local_bytes_ += sizeof(int32_t);
    }
  }
  return *index;
}

Code Unit::Fault(Passed& passed) {
  return {PassedName(*passed.insert(Counter(fault_, "encke_fault", kGlobal)).first)};
}

Code Unit::Tally(Passed& passed) {
  return {PassedName(*passed.insert(Counter(tally_, "encke_tally", kLocal)).first)};
}

std::vector<std::string> Unit::ExtraParameters() {
  std::vector<std::string> parameters;
  const auto add = [&](v1::Extra::Kind kind, std::string parameter) -> v1::Extra& {
    parameters.push_back(std::move(parameter));
    extras_.emplace_back().set_kind(kind);
    return extras_.back();
  };
  if (!dynamic_shared_.empty()) add(v1::Extra::SHARED, "__local uint4* " + dynamic_shared_);
  for (const v1::Symbol& symbol : knowledge_.original.signature.symbols()) {
    // A job may set one that only dead code mentions.
    const auto used = symbols_.find(symbol.name());
    v1::Extra& extra =
        add(v1::Extra::SYMBOL, used != symbols_.end()
                                   ? hidden_[used->second].parameter
                                   : "__constant uchar* " + names_.Global("unused_symbol"));
    extra.set_name(symbol.name());
    extra.set_size_bytes(symbol.size_bytes());
  }
  if (fault_) add(v1::Extra::FAULT, hidden_[*fault_].parameter);
  return parameters;
}

}  // namespace encke::kernels::to_opencl
