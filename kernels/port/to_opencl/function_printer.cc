#include "kernels/port/to_opencl/function_printer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr size_t kHeadColumns = 98;

std::string ParameterList(const std::string& head, const std::vector<std::string>& parameters) {
  if (parameters.empty()) return head + "(void)";
  std::string flat = absl::StrCat(head, "(", absl::StrJoin(parameters, ", "), ")");
  if (flat.size() <= kHeadColumns) return flat;
  return absl::StrCat(head, "(\n    ", absl::StrJoin(parameters, ",\n    "), ")");
}

bool IsTextureHandle(clang::QualType type) {
  const auto* alias = type->getAs<clang::TypedefType>();
  return alias != nullptr && IsBuiltIn(*alias->getDecl()) &&
         alias->getDecl()->getName().ends_with("Object_t");
}

}  // namespace

FunctionPrinter::FunctionPrinter(TranslationUnit& unit, const Specialization& spec, std::string key,
                                 Instance& instance)
    : unit_(unit),
      spec_(spec),
      key_(std::move(key)),
      instance_(instance),
      diag_(unit.diag()),
      types_(unit.types()),
      context_(diag_.context()),
      inference_(unit.analysis().inference),
      effects_(unit.analysis().effects),
      is_kernel_(spec.function == &unit.analysis().original.kernel),
      scopes_(unit.names()) {}

std::string FunctionPrinter::Print() && {
  const clang::FunctionDecl& function = *spec_.function;
  const Diagnostics::Scope scope(diag_, function.getLocation());
  if (function.isVariadic()) Refuse("a function with a variable number of arguments");
  if (function.hasCXXExplicitFunctionObjectParameter()) Refuse("an explicit object parameter");
  instance_.result = Unknowns(ResultType());
  std::vector<std::string> parameters = Parameters();
  if (const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(&function)) {
    ConstructSubobjects(*constructor);
  }
  if (spec_.predicated) {
    PredicatedBody(*function.getBody());
  } else {
    BlockContents(function.getBody());
  }

  std::vector<std::string> top;
  if (is_kernel_) {
    llvm::append_range(parameters, unit_.ExtraParameters());
    top = unit_.prologue();
  } else {
    if (spec_.predicated) parameters.push_back("bool " + live_);
    for (const size_t index : instance_.hidden)
      parameters.push_back(unit_.HiddenDeclaration(index));
  }
  llvm::append_range(top, temporaries_);
  // The result's type may surround the name, as a pointer to an array does, so "@" marks the spot.
  // No function is static: PoCL 3.1 may fold a __local array's address into a static function, and
  // then all groups share that array.
  const std::string frame = absl::StrCat(
      is_kernel_ ? "__kernel " : "", types_.DeclareMutable(ResultType(), "@", instance_.result));
  const size_t at = frame.find('@');
  std::string text = absl::StrCat(ParameterList(frame.substr(0, at) + instance_.name, parameters),
                                  frame.substr(at + 1), " {\n");
  for (const std::string& line : top) absl::StrAppend(&text, "  ", line, "\n");
  for (const std::string& line : lines_) absl::StrAppend(&text, line, "\n");
  return text + "}\n";
}

clang::QualType FunctionPrinter::ResultType() const {
  const QualType type = spec_.function->getReturnType();
  return spec_.by_value ? type.getNonReferenceType() : type;
}

std::vector<std::string> FunctionPrinter::Parameters() {
  std::vector<std::string> parameters;
  const Slots* slots = spec_.operands.data();
  const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(spec_.function);
  if (method != nullptr && method->isInstance()) {
    this_ = {.text = scopes_.Local("self"), .slots = *slots++};
    parameters.push_back(types_.Declare(method->getThisType(), this_.text, this_.slots));
    if (method->getParent()->isLambda()) BindCaptures(*method->getParent());
  }
  for (const clang::ParmVarDecl* parameter : spec_.function->parameters()) {
    const Diagnostics::Scope scope(diag_, parameter->getLocation());
    const QualType type = parameter->getType();
    if (IsTextureHandle(type)) Refuse("a texture or surface");
    if (IsDouble(type->isPointerType() ? type->getPointeeType() : type)) {
      diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
    }
    const std::string name = scopes_.Local(SafeName(parameter->getNameAsString()));
    parameters.push_back(types_.Declare(type, name, *slots));
    const Code lvalue = Named(name, kPrivate, *slots++);
    variables_[parameter] = type->isReferenceType() ? Dereferenced(Loaded(lvalue)) : lvalue;
  }
  return parameters;
}

void FunctionPrinter::BindCaptures(const clang::CXXRecordDecl& closure) {
  llvm::DenseMap<const clang::ValueDecl*, clang::FieldDecl*> fields;
  clang::FieldDecl* outer_this = nullptr;
  closure.getCaptureFields(fields, outer_this);
  const Code object = Dereferenced(this_);
  for (const auto& [variable, field] : fields) {
    const Code lvalue = Access(object, FindField(*field));
    variables_[variable] =
        field->getType()->isReferenceType() ? Dereferenced(Loaded(lvalue)) : lvalue;
  }
  this_ = {};
  if (outer_this == nullptr) return;
  const Code lvalue = Access(object, FindField(*outer_this));
  this_ = outer_this->getType()->isPointerType() ? Loaded(lvalue) : AddressOf(lvalue);
}

void FunctionPrinter::ConstructSubobjects(const clang::CXXConstructorDecl& constructor) {
  for (const clang::CXXCtorInitializer* initialiser : constructor.inits()) {
    Code lvalue = Dereferenced(this_);
    QualType type = constructor.getThisType()->getPointeeType();
    const auto descend = [&](const Subobject& part) {
      lvalue = Access(lvalue, part);
      type = part.type;
    };
    if (const clang::IndirectFieldDecl* path = initialiser->getIndirectMember()) {
      for (const auto* link : path->chain())
        descend(FindField(*llvm::cast<clang::FieldDecl>(link)));
    } else if (initialiser->isMemberInitializer()) {
      descend(FindField(*initialiser->getMember()));
    }
    for (const Subobject& part : types_.SubobjectsOf(*constructor.getParent())) {
      const clang::Type* base = initialiser->getBaseClass();
      if (part.field == nullptr && base != nullptr &&
          context_.hasSameUnqualifiedType(part.type, QualType(base, 0))) {
        descend(part);
      }
    }
    Steps steps;
    Initialize(lvalue, type, *initialiser->getInit(), steps);
    Emit(steps);
  }
}

Slots FunctionPrinter::Unknowns(QualType type) {
  const size_t count = types_.SlotCount(type);
  return count == 0 ? Slots() : inference_.Unknowns(key_, next_unknown_++, count);
}

void FunctionPrinter::Unify(const Slots& first, const Slots& second) {
  static constexpr const char* kSpaces[] = {"a thread's own", "global", "shared", "constant"};
  if (first.size() != second.size()) Refuse("a pointer that cannot be followed");
  for (size_t i = 0; i < first.size(); ++i) {
    if (inference_.Unify(first[i], second[i])) continue;
    const auto [one, other] =
        std::minmax({inference_.Resolve(first[i]), inference_.Resolve(second[i])});
    Refuse(absl::StrCat("a pointer into either ", kSpaces[one], " or ", kSpaces[other], " memory"));
  }
}

Code FunctionPrinter::Temporary(QualType type, const Slots& contents, const std::string& name) {
  Code lvalue = Named(scopes_.Hoisted(name), kPrivate, contents);
  // A thread that is not live still passes and returns temporaries, so they must be initialised.
  const char* zero = !spec_.predicated                                 ? ""
                     : type->isScalarType() || type->isReferenceType() ? " = 0"
                                                                       : " = {0}";
  temporaries_.push_back(
      absl::StrCat(types_.DeclareMutable(type, lvalue.text, contents), zero, ";"));
  return lvalue;
}

Code FunctionPrinter::Spill(const Code& value, QualType type, Steps& steps) {
  const Code lvalue = Temporary(type, value.slots);
  steps.push_back(Infix(lvalue, "=", value));
  return Loaded(lvalue);
}

void FunctionPrinter::Line(const std::string& text) {
  lines_.push_back(std::string(2 * indent_, ' ') + text);
}

void FunctionPrinter::Emit(const Steps& steps) {
  for (const Code& step : steps) {
    if (!step.text.empty()) Line(step.text + ";");
  }
}

}  // namespace encke::kernels::to_opencl
