#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

// An expression has no loops, so each element that needs code gets its own.
constexpr uint64_t kMaxUnrolledElements = 256;

// The object that a construction merely copies. Else null.
const clang::Expr* CopiedBy(const clang::Expr& expression) {
  const auto* construction = llvm::dyn_cast<clang::CXXConstructExpr>(&expression);
  const bool copies = construction != nullptr && construction->getNumArgs() == 1 &&
                      construction->getConstructor()->isTrivial();
  return copies ? construction->getArg(0) : nullptr;
}

bool IsAllZeros(const clang::Expr* expression) {
  if (llvm::isa_and_nonnull<clang::InitListExpr>(expression)) {
    return llvm::all_of(Evaluates(*expression), [](const clang::Stmt* element) {
      return IsAllZeros(llvm::cast<clang::Expr>(element));
    });
  }
  if (const auto* construction = llvm::dyn_cast_or_null<clang::CXXConstructExpr>(expression)) {
    return construction->getConstructor()->isTrivial() &&
           construction->requiresZeroInitialization();
  }
  return expression == nullptr ||
         llvm::isa<clang::ImplicitValueInitExpr, clang::CXXScalarValueInitExpr>(expression);
}

bool MentionsThis(const clang::Stmt* statement) {
  return llvm::isa<clang::CXXThisExpr>(statement) ||
         llvm::any_of(Evaluates(*statement), MentionsThis);
}

// The initialisers of a list or of a lambda's captures.
std::vector<const clang::Expr*> ElementsOf(const clang::Expr& aggregate) {
  if (const auto* lambda = llvm::dyn_cast<clang::LambdaExpr>(&aggregate)) {
    return {lambda->capture_init_begin(), lambda->capture_init_end()};
  }
  const auto& list = llvm::cast<clang::InitListExpr>(aggregate);
  return {list.inits().begin(), list.inits().end()};
}

// The parts of a class that those initialisers are for.
std::vector<Part> PartsInitialisedBy(Types& types, const clang::Expr& aggregate) {
  std::vector<Part> parts = types.PartsOf(*aggregate.getType()->getAsCXXRecordDecl());
  if (aggregate.getType()->isUnionType()) {
    const auto* active = llvm::cast<clang::InitListExpr>(aggregate).getInitializedFieldInUnion();
    std::erase_if(parts, [&](const Part& part) { return part.field != active; });
  }
  return parts;
}

Code ElementOf(const Code& array, uint64_t index) {
  return {.text = absl::StrCat(array.As(Binds::kPostfix), "[", index, "]"), .slots = array.slots};
}

}  // namespace

const Part& Body::FindPart(const clang::FieldDecl& field) {
  const auto& parts = types_.PartsOf(*llvm::cast<clang::CXXRecordDecl>(field.getParent()));
  return *std::ranges::find(parts, &field, &Part::field);
}

Code Body::PartOf(const Code& whole, const Part& part, bool is_place) {
  const size_t first = part.first_slot + (is_place ? 1 : 0);
  if (whole.slots.size() < first + part.slot_count) Refuse("a pointer that cannot be followed");
  Slots slots(whole.slots.begin() + first, whole.slots.begin() + first + part.slot_count);
  if (is_place) slots.insert(slots.begin(), whole.slots[0]);
  Code code =
      part.name.empty()
          ? Dereferenced(CastTo(types_.Declare(context_.getPointerType(part.type), "", slots),
                                AddressOf(whole)))
          : MemberOf(whole, part.name);
  code.slots = slots;
  return code;
}

Code Body::Member(const clang::MemberExpr& member) {
  const Expr& base = *member.getBase();
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(member.getMemberDecl());
  if (variable != nullptr && !base.HasSideEffects(context_)) {
    return unit_.Static(*variable, instance_.passed);
  }
  const auto* field = llvm::dyn_cast<clang::FieldDecl>(member.getMemberDecl());
  if (field == nullptr) Refuse("this use of " + member.getMemberDecl()->getNameAsString());
  const Code place =
      PartOf(member.isArrow() ? Dereferenced(Value(base)) : Place(base), FindPart(*field));
  return field->getType()->isReferenceType() ? Dereferenced(Loaded(place)) : place;
}

Code Body::Materialize(const Expr& value) {
  const Code place = Temporary(value.getType(), Unknowns(value.getType()));
  Steps steps;
  Initialize(place, value.getType(), value, steps);
  return Dereferenced(After(steps, AddressOf(place)));
}

Code Body::Object(const Expr& expression) {
  const QualType type = expression.getType();
  if (const Expr* original = CopiedBy(expression)) return Load(*original);
  if (type->isVoidType()) return {};
  if (!IsDirect(expression)) {
    const Code place = Temporary(type, Unknowns(type));
    Steps steps;
    Initialize(place, type, expression, steps);
    return After(steps, Loaded(place));
  }
  Code value = Direct(expression, type);
  if (!type->isScalarType()) {
    value.text = absl::StrCat("(", types_.DeclareMutable(type, "", value.slots), ")", value.text);
  }
  return value;
}

bool Body::IsDirect(const Expr& initialiser) {
  const Expr& bare = Bare(initialiser);
  if (initialiser.isGLValue() || IsAllZeros(&bare) || CopiedBy(bare) != nullptr) return true;
  if (!llvm::isa<clang::InitListExpr, clang::LambdaExpr>(bare)) {
    return !llvm::isa<clang::CXXConstructExpr>(bare);
  }
  const auto* list = llvm::dyn_cast<clang::InitListExpr>(&bare);
  if (list != nullptr && !IsAllZeros(list->getArrayFiller())) return false;
  const Exprs elements = ElementsOf(bare);
  const bool changes = effects_.Of(bare).Changes();
  return llvm::all_of(elements, [&](const Expr* element) {
    const bool needs_object =
        llvm::isa<clang::CXXDefaultInitExpr>(element) && MentionsThis(element);
    // C leaves the order open.
    return IsDirect(*element) && !needs_object && (!changes || elements.size() == 1);
  });
}

Code Body::Direct(const Expr& initialiser, QualType type) {
  const Expr& bare = Bare(initialiser);
  const Site::Visit visit(site_, bare.getExprLoc());
  if (type->isReferenceType()) return Operand(initialiser);
  if (IsAllZeros(&bare)) {
    if (!type->isScalarType()) return {.text = "{0}", .slots = Unknowns(type)};
    if (type->isPointerType()) return {.text = "0", .slots = Unknowns(type)};
    return CastTo(types_.Scalar(type), {"0"});
  }
  if (llvm::isa<clang::StringLiteral>(bare)) return {Place(bare).text};
  if (!llvm::isa<clang::InitListExpr, clang::LambdaExpr>(bare)) return Implied(initialiser);
  const Slots slots = Unknowns(type);
  const Exprs elements = ElementsOf(bare);
  const clang::ArrayType* array = context_.getAsArrayType(type);
  if (array == nullptr && !type->isRecordType()) Refuse("this list of values");
  const std::vector<Part> parts =
      array != nullptr ? std::vector<Part>(elements.size(), {nullptr, array->getElementType(),
                                                             "element", 0, slots.size()})
                       : PartsInitialisedBy(types_, bare);
  std::vector<std::string> items;
  for (size_t i = 0; i < parts.size() && i < elements.size(); ++i) {
    if (parts[i].name.empty() && !elements[i]->HasSideEffects(context_)) continue;
    if (parts[i].name.empty()) Refuse("an empty base that is initialised with an effect");
    const Code item = Direct(*elements[i], parts[i].type);
    Equate(item.slots, PartOf({.slots = slots}, parts[i], false).slots);
    const std::string label = type->isUnionType() ? absl::StrCat(".", parts[i].name, " = ") : "";
    items.push_back(label + item.As(Binds::kAssignment));
  }
  return {.text = absl::StrCat("{", items.empty() ? "0" : absl::StrJoin(items, ", "), "}"),
          .slots = slots};
}

void Body::Clear(const Code& place, QualType type, Steps& steps) {
  if (IsEmptyClass(type)) return;
  if (!type->isArrayType()) {
    const std::string name = types_.DeclareMutable(type, "", Loaded(place).slots);
    steps.push_back(Infix(place, "=", {type->isScalarType() ? "0" : "(" + name + "){0}"}));
    return;
  }
  const clang::ConstantArrayType& array = *context_.getAsConstantArrayType(type);
  if (place.slots.size() == 1) {
    const std::string bytes = absl::StrCat(context_.getTypeSizeInChars(type).getQuantity());
    const std::string helper =
        unit_.Helper("memset", "void", "(void* a, int b, ulong c)",
                     Expand(*FindRecipe("memset", Family::kAny), {.space = ""}));
    steps.push_back(Called(helper, {place, {"0"}, {bytes}}));
    return;
  }
  if (array.getSize().ugt(kMaxUnrolledElements)) Refuse("a long array of pointers");
  for (uint64_t i = 0; i < array.getSize().getZExtValue(); ++i) {
    Clear(ElementOf(place, i), array.getElementType(), steps);
  }
}

void Body::Construct(const Code& place, QualType type, const clang::CXXConstructExpr& construction,
                     Steps& steps) {
  const auto& constructor = *llvm::cast<clang::CXXConstructorDecl>(CalleeOf(construction));
  if (construction.requiresZeroInitialization()) Clear(place, type, steps);
  const bool idle = constructor.hasTrivialBody() && constructor.getNumCtorInitializers() == 0 &&
                    construction.getNumArgs() == 0;
  if (constructor.isTrivial() || idle) return;
  if (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
    if (context_.getConstantArrayElementCount(array) > kMaxUnrolledElements) {
      Refuse("a long array of objects with a constructor");
    }
    for (uint64_t i = 0; i < array->getSize().getZExtValue(); ++i) {
      Construct(ElementOf(place, i), array->getElementType(), construction, steps);
    }
    return;
  }
  if (!constructor.hasBody()) Refuse("the constructor of " + constructor.getNameAsString());
  std::vector<Code> arguments =
      Arguments({construction.arg_begin(), construction.arg_end()}, steps);
  arguments.insert(arguments.begin(), AddressOf(place));
  steps.push_back(Invoke({&constructor}, arguments));
}

void Body::InitializeFromList(const Code& place, const clang::InitListExpr& list, Steps& steps) {
  const clang::ConstantArrayType& array = *context_.getAsConstantArrayType(list.getType());
  const bool zeros = IsAllZeros(list.getArrayFiller());
  const uint64_t count = zeros ? list.getNumInits() : array.getSize().getZExtValue();
  if (count > list.getNumInits() + kMaxUnrolledElements) {
    Refuse("a long array of objects with a constructor");
  }
  if (zeros && list.hasArrayFiller()) Clear(place, list.getType(), steps);
  for (uint64_t i = 0; i < count; ++i) {
    Initialize(ElementOf(place, i), array.getElementType(),
               i < list.getNumInits() ? *list.getInit(i) : *list.getArrayFiller(), steps);
  }
}

void Body::Initialize(const Code& place, QualType type, const Expr& initialiser, Steps& steps) {
  const Expr& bare = Bare(initialiser);
  const Site::Visit visit(site_, bare.getExprLoc());
  const auto* construction = llvm::dyn_cast<clang::CXXConstructExpr>(&bare);
  const auto* list = llvm::dyn_cast<clang::InitListExpr>(&bare);
  const bool aggregate = list != nullptr || llvm::isa<clang::LambdaExpr>(bare);
  if (IsAllZeros(&bare)) return Clear(place, type, steps);
  if (construction != nullptr && CopiedBy(bare) == nullptr) {
    return Construct(place, type, *construction, steps);
  }
  if (list != nullptr && type->isArrayType()) return InitializeFromList(place, *list, steps);
  if (const auto* text = llvm::dyn_cast<clang::StringLiteral>(&bare); text && type->isArrayType()) {
    Clear(place, type, steps);
    for (size_t i = 0; i < text->getLength(); ++i) {
      steps.push_back(Infix(ElementOf(place, i), "=", {absl::StrCat(text->getCodeUnit(i))}));
    }
  } else if (aggregate && type->isRecordType()) {
    const Exprs elements = ElementsOf(bare);
    const std::vector<Part> parts = PartsInitialisedBy(types_, bare);
    for (size_t i = 0; i < parts.size() && i < elements.size(); ++i) {
      const bool by_default = llvm::isa<clang::CXXDefaultInitExpr>(elements[i]);
      const llvm::SaveAndRestore<Code> object(this_, by_default ? AddressOf(place) : this_);
      Initialize(PartOf(place, parts[i]), parts[i].type, *elements[i], steps);
    }
  } else if (IsEmptyClass(type)) {
    steps.push_back(Discard(CopiedBy(bare) != nullptr ? *CopiedBy(bare) : bare));
  } else {
    const Code value = type->isReferenceType() ? Operand(initialiser) : Implied(initialiser);
    Equate(Loaded(place).slots, value.slots);
    steps.push_back(Infix(place, "=", value));
  }
}

}  // namespace encke::kernels::to_opencl
