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

Body::Body(Unit& unit, const Request& request, std::string key, Instance& instance)
    : unit_(unit),
      request_(request),
      key_(std::move(key)),
      instance_(instance),
      site_(unit.site()),
      types_(unit.types()),
      context_(site_.context()),
      inference_(unit.knowledge().inference),
      effects_(unit.knowledge().effects),
      kernel_(request.function == &unit.knowledge().original.kernel),
      scopes_(unit.names()) {}

std::string Body::Print() && {
  const clang::FunctionDecl& function = *request_.function;
  const Site::Visit visit(site_, function.getLocation());
  if (function.isVariadic()) Refuse("a function with a variable number of arguments");
  if (function.hasCXXExplicitFunctionObjectParameter()) Refuse("an explicit object parameter");
  instance_.result = Unknowns(ResultType());
  std::vector<std::string> parameters = Parameters();
  if (const auto* constructor = llvm::dyn_cast<clang::CXXConstructorDecl>(&function)) {
    ConstructParts(*constructor);
  }
  if (request_.guarded) {
    GuardedBody(*function.getBody());
  } else {
    Inside(function.getBody());
  }

  std::vector<std::string> top;
  if (kernel_) {
    llvm::append_range(parameters, unit_.ExtraParameters());
    top = unit_.prologue();
  } else {
    if (request_.guarded) parameters.push_back("bool " + live_);
    for (const size_t index : instance_.passed) parameters.push_back(unit_.PassedParameter(index));
  }
  llvm::append_range(top, temporaries_);
  // The result's type may surround the rest, as that of a pointer to an array does.
  // No function is static: PoCL 3.1 may fold a __local array's address into one, and then all
  // groups share that array.
  const std::string frame = absl::StrCat(
      kernel_ ? "__kernel " : "", types_.DeclareMutable(ResultType(), "@", instance_.result));
  const size_t at = frame.find('@');
  std::string text = absl::StrCat(ParameterList(frame.substr(0, at) + instance_.name, parameters),
                                  frame.substr(at + 1), " {\n");
  for (const std::string& line : top) absl::StrAppend(&text, "  ", line, "\n");
  for (const std::string& line : lines_) absl::StrAppend(&text, line, "\n");
  return text + "}\n";
}

clang::QualType Body::ResultType() const {
  const QualType type = request_.function->getReturnType();
  return request_.by_value ? type.getNonReferenceType() : type;
}

std::vector<std::string> Body::Parameters() {
  std::vector<std::string> parameters;
  const Slots* slots = request_.operands.data();
  const auto* method = llvm::dyn_cast<clang::CXXMethodDecl>(request_.function);
  if (method != nullptr && method->isInstance()) {
    this_ = {.text = scopes_.Local("self"), .slots = *slots++};
    parameters.push_back(types_.Declare(method->getThisType(), this_.text, this_.slots));
    if (method->getParent()->isLambda()) BindCaptures(*method->getParent());
  }
  for (const clang::ParmVarDecl* parameter : request_.function->parameters()) {
    const Site::Visit visit(site_, parameter->getLocation());
    const QualType type = parameter->getType();
    if (IsTextureHandle(type)) Refuse("a texture or surface");
    if (IsDouble(type->isPointerType() ? type->getPointeeType() : type)) {
      site_.NeedDouble(Site::Double::kWritten);
    }
    const std::string name = scopes_.Local(Escaped(parameter->getNameAsString()));
    parameters.push_back(types_.Declare(type, name, *slots));
    const Code place = Named(name, kPrivate, *slots++);
    variables_[parameter] = type->isReferenceType() ? Dereferenced(Loaded(place)) : place;
  }
  return parameters;
}

void Body::BindCaptures(const clang::CXXRecordDecl& closure) {
  llvm::DenseMap<const clang::ValueDecl*, clang::FieldDecl*> fields;
  clang::FieldDecl* outer_this = nullptr;
  closure.getCaptureFields(fields, outer_this);
  const Code object = Dereferenced(this_);
  for (const auto& [variable, field] : fields) {
    const Code place = PartOf(object, FindPart(*field));
    variables_[variable] =
        field->getType()->isReferenceType() ? Dereferenced(Loaded(place)) : place;
  }
  this_ = {};
  if (outer_this == nullptr) return;
  const Code place = PartOf(object, FindPart(*outer_this));
  this_ = outer_this->getType()->isPointerType() ? Loaded(place) : AddressOf(place);
}

void Body::ConstructParts(const clang::CXXConstructorDecl& constructor) {
  for (const clang::CXXCtorInitializer* initialiser : constructor.inits()) {
    Code place = Dereferenced(this_);
    QualType type = constructor.getThisType()->getPointeeType();
    const auto descend = [&](const Part& part) {
      place = PartOf(place, part);
      type = part.type;
    };
    if (const clang::IndirectFieldDecl* path = initialiser->getIndirectMember()) {
      for (const auto* link : path->chain()) descend(FindPart(*llvm::cast<clang::FieldDecl>(link)));
    } else if (initialiser->isMemberInitializer()) {
      descend(FindPart(*initialiser->getMember()));
    }
    for (const Part& part : types_.PartsOf(*constructor.getParent())) {
      const clang::Type* base = initialiser->getBaseClass();
      if (part.field == nullptr && base != nullptr &&
          context_.hasSameUnqualifiedType(part.type, QualType(base, 0))) {
        descend(part);
      }
    }
    Steps steps;
    Initialize(place, type, *initialiser->getInit(), steps);
    Emit(steps);
  }
}

Slots Body::Unknowns(QualType type) {
  const size_t count = types_.SlotCount(type);
  return count == 0 ? Slots() : inference_.Unknowns(key_, turns_++, count);
}

void Body::Equate(const Slots& first, const Slots& second) {
  static constexpr const char* kSpaces[] = {"a thread's own", "global", "shared", "constant"};
  if (first.size() != second.size()) Refuse("a pointer that cannot be followed");
  for (size_t i = 0; i < first.size(); ++i) {
    if (inference_.Equate(first[i], second[i])) continue;
    const auto [one, other] =
        std::minmax({inference_.Resolve(first[i]), inference_.Resolve(second[i])});
    Refuse(absl::StrCat("a pointer into either ", kSpaces[one], " or ", kSpaces[other], " memory"));
  }
}

Code Body::Temporary(QualType type, const Slots& contents, const std::string& name) {
  Code place = Named(scopes_.Hoisted(name), kPrivate, contents);
  // A thread that has left still passes and returns these, which is undefined if they are unset.
  const char* zero = !request_.guarded                                 ? ""
                     : type->isScalarType() || type->isReferenceType() ? " = 0"
                                                                       : " = {0}";
  temporaries_.push_back(
      absl::StrCat(types_.DeclareMutable(type, place.text, contents), zero, ";"));
  return place;
}

Code Body::Pin(const Code& value, QualType type, Steps& steps) {
  const Code place = Temporary(type, value.slots);
  steps.push_back(Infix(place, "=", value));
  return Loaded(place);
}

void Body::Line(const std::string& text) { lines_.push_back(std::string(2 * indent_, ' ') + text); }

void Body::Emit(const Steps& steps) {
  for (const Code& step : steps) {
    if (!step.text.empty()) Line(step.text + ";");
  }
}

}  // namespace encke::kernels::to_opencl
