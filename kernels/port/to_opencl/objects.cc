// ExpressionPrinter: members, and the initialisation of structs, arrays and closures.
#include "absl/strings/str_join.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/expression_printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_opencl {
namespace {

// An expression cannot contain a loop, so the initialisation of an array is unrolled.
constexpr uint64_t kMaxUnrolledElements = 256;

// Returns the object that a trivial copy or move constructor copies, or else null.
const Expr* CopiedBy(const Expr& expression) {
  const auto* construction = dyn_cast<clang::CXXConstructExpr>(&expression);
  const bool copies = construction != nullptr && construction->getNumArgs() == 1 &&
                      construction->getConstructor()->isTrivial();
  return copies ? construction->getArg(0) : nullptr;
}

bool IsAllZeros(const Expr* expression) {
  if (llvm::isa_and_nonnull<clang::InitListExpr>(expression)) {
    return llvm::all_of(ChildrenOf(*expression),
                        [](const Stmt* element) { return IsAllZeros(llvm::cast<Expr>(element)); });
  }
  if (const auto* construction = llvm::dyn_cast_or_null<clang::CXXConstructExpr>(expression)) {
    return construction->getConstructor()->isTrivial() &&
           construction->requiresZeroInitialization();
  }
  return expression == nullptr ||
         isa<clang::ImplicitValueInitExpr, clang::CXXScalarValueInitExpr>(expression);
}

bool MentionsThis(const Stmt* statement) {
  return isa<clang::CXXThisExpr>(statement) || llvm::any_of(ChildrenOf(*statement), MentionsThis);
}

// The initialisers of a list or of a lambda's captures.
std::vector<const Expr*> ElementsOf(const Expr& aggregate) {
  if (const auto* lambda = dyn_cast<clang::LambdaExpr>(&aggregate)) {
    return {lambda->capture_init_begin(), lambda->capture_init_end()};
  }
  const auto& list = llvm::cast<clang::InitListExpr>(aggregate);
  return {list.inits().begin(), list.inits().end()};
}

// The subobjects that the elements of a list or a lambda initialise, in order.
std::vector<Subobject> SubobjectsInitialisedBy(TypePrinter& types, const Expr& aggregate) {
  std::vector<Subobject> parts = types.SubobjectsOf(*aggregate.getType()->getAsCXXRecordDecl());
  if (aggregate.getType()->isUnionType()) {
    const auto* active = llvm::cast<clang::InitListExpr>(aggregate).getInitializedFieldInUnion();
    std::erase_if(parts, [&](const Subobject& part) { return part.field != active; });
  }
  return parts;
}

Code ElementOf(const Code& array, uint64_t index) {
  return {.text = absl::StrCat(array.As(Prec::kPostfix), "[", index, "]"), .slots = array.slots};
}

}  // namespace

const Subobject& ExpressionPrinter::FindField(const clang::FieldDecl& field) {
  const auto& parts = types_.SubobjectsOf(*llvm::cast<clang::CXXRecordDecl>(field.getParent()));
  return *std::ranges::find(parts, &field, &Subobject::field);
}

Code ExpressionPrinter::Access(const Code& whole, const Subobject& part, bool is_lvalue) {
  const size_t first = part.first_slot + (is_lvalue ? 1 : 0);
  if (whole.slots.size() < first + part.slot_count) Refuse("a pointer that cannot be followed");
  Slots slots(whole.slots.begin() + first, whole.slots.begin() + first + part.slot_count);
  if (is_lvalue) slots.insert(slots.begin(), whole.slots[0]);
  Code code =
      part.name.empty()
          ? Dereferenced(CastOf(types_.Declare(context_.getPointerType(part.type), "", slots),
                                AddressOf(whole)))
          : MemberOf(whole, part.name);
  code.slots = slots;
  return code;
}

Code ExpressionPrinter::Member(const clang::MemberExpr& member) {
  const Expr& base = *member.getBase();
  const auto* variable = dyn_cast<clang::VarDecl>(member.getMemberDecl());
  if (variable != nullptr && !base.HasSideEffects(context_)) {
    return unit_.StaticVariable(*variable, instance_.hidden);
  }
  const auto* field = dyn_cast<clang::FieldDecl>(member.getMemberDecl());
  if (field == nullptr) Refuse("this use of " + member.getMemberDecl()->getNameAsString());
  const Code lvalue =
      Access(member.isArrow() ? Dereferenced(RValue(base)) : LValue(base), FindField(*field));
  return field->getType()->isReferenceType() ? Dereferenced(Loaded(lvalue)) : lvalue;
}

Code ExpressionPrinter::Materialize(const Expr& value) {
  const Code lvalue = Temporary(value.getType(), Unknowns(value.getType()));
  Steps steps;
  Initialize(lvalue, value.getType(), value, steps);
  return Dereferenced(Sequence(steps, AddressOf(lvalue)));
}

Code ExpressionPrinter::Object(const Expr& expression) {
  const QualType type = expression.getType();
  if (const Expr* original = CopiedBy(expression)) return Load(*original);
  if (type->isVoidType()) return {};
  if (!CanInline(expression)) {
    const Code lvalue = Temporary(type, Unknowns(type));
    Steps steps;
    Initialize(lvalue, type, expression, steps);
    return Sequence(steps, Loaded(lvalue));
  }
  Code value = InlineInitialiser(expression, type);
  if (!type->isScalarType()) {
    value.text = absl::StrCat("(", types_.DeclareMutable(type, "", value.slots), ")", value.text);
  }
  return value;
}

bool ExpressionPrinter::CanInline(const Expr& initialiser) {
  const Expr& inner = Stripped(initialiser);
  if (FindHoisted(inner) != nullptr) return true;
  if (initialiser.isGLValue() || IsAllZeros(&inner) || CopiedBy(inner) != nullptr) return true;
  if (!isa<clang::InitListExpr, clang::LambdaExpr>(inner)) {
    return !isa<clang::CXXConstructExpr>(inner);
  }
  const auto* list = dyn_cast<clang::InitListExpr>(&inner);
  if (list != nullptr && !IsAllZeros(list->getArrayFiller())) return false;
  const Exprs elements = ElementsOf(inner);
  const bool changes = effects_.Of(inner).Writes();
  return llvm::all_of(elements, [&](const Expr* element) {
    const bool needs_object = isa<clang::CXXDefaultInitExpr>(element) && MentionsThis(element);
    // C leaves the order of a list's elements unspecified, so several must have no side effects.
    return CanInline(*element) && !needs_object && (!changes || elements.size() == 1);
  });
}

Code ExpressionPrinter::InlineInitialiser(const Expr& initialiser, QualType type) {
  const Expr& inner = Stripped(initialiser);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  if (type->isReferenceType()) return Operand(initialiser);
  if (FindHoisted(inner) != nullptr) return RValue(initialiser);
  if (IsAllZeros(&inner)) {
    if (!type->isScalarType()) return {.text = "{0}", .slots = Unknowns(type)};
    if (type->isPointerType()) return {.text = "0", .slots = Unknowns(type)};
    return CastOf(types_.Scalar(type), {"0"});
  }
  if (isa<clang::StringLiteral>(inner)) return {LValue(inner).text};
  if (!isa<clang::InitListExpr, clang::LambdaExpr>(inner)) return Unconverted(initialiser);
  const Slots slots = Unknowns(type);
  const Exprs elements = ElementsOf(inner);
  const clang::ArrayType* array = context_.getAsArrayType(type);
  if (array == nullptr && !type->isRecordType()) Refuse("this list of values");
  const std::vector<Subobject> parts =
      array != nullptr ? std::vector<Subobject>(elements.size(), {nullptr, array->getElementType(),
                                                                  "element", 0, slots.size()})
                       : SubobjectsInitialisedBy(types_, inner);
  std::vector<std::string> items;
  for (size_t i = 0; i < parts.size() && i < elements.size(); ++i) {
    if (parts[i].name.empty() && !elements[i]->HasSideEffects(context_)) continue;
    if (parts[i].name.empty()) Refuse("an empty base that is initialised with an effect");
    const Code item = InlineInitialiser(*elements[i], parts[i].type);
    Unify(item.slots, Access({.slots = slots}, parts[i], false).slots);
    const std::string label = type->isUnionType() ? absl::StrCat(".", parts[i].name, " = ") : "";
    items.push_back(label + item.As(Prec::kAssignment));
  }
  return {.text = absl::StrCat("{", items.empty() ? "0" : absl::StrJoin(items, ", "), "}"),
          .slots = slots};
}

void ExpressionPrinter::Clear(const Code& lvalue, QualType type, Steps& steps) {
  if (IsEmptyClass(type)) return;
  if (!type->isArrayType()) {
    const std::string name = types_.DeclareMutable(type, "", Loaded(lvalue).slots);
    steps.push_back(Infix(lvalue, "=", {type->isScalarType() ? "0" : "(" + name + "){0}"}));
    return;
  }
  const clang::ConstantArrayType& array = *context_.getAsConstantArrayType(type);
  if (lvalue.slots.size() == 1) {
    const std::string bytes = absl::StrCat(context_.getTypeSizeInChars(type).getQuantity());
    const std::string helper =
        unit_.Helper("memset", "void", "(void* a, int b, ulong c)",
                     Expand(*FindPattern("memset", TypeKind::kAny), {.space = ""}));
    steps.push_back(CallOf(helper, {lvalue, {"0"}, {bytes}}));
    return;
  }
  if (array.getSize().ugt(kMaxUnrolledElements)) Refuse("a long array of pointers");
  for (uint64_t i = 0; i < array.getSize().getZExtValue(); ++i) {
    Clear(ElementOf(lvalue, i), array.getElementType(), steps);
  }
}

void ExpressionPrinter::Construct(const Code& lvalue, QualType type,
                                  const clang::CXXConstructExpr& construction, Steps& steps) {
  const auto& constructor = *llvm::cast<clang::CXXConstructorDecl>(CalleeOf(construction));
  if (construction.requiresZeroInitialization()) Clear(lvalue, type, steps);
  const bool no_op = constructor.hasTrivialBody() && constructor.getNumCtorInitializers() == 0 &&
                     construction.getNumArgs() == 0;
  if (constructor.isTrivial() || no_op) return;
  if (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
    if (context_.getConstantArrayElementCount(array) > kMaxUnrolledElements) {
      Refuse("a long array of objects with a constructor");
    }
    for (uint64_t i = 0; i < array->getSize().getZExtValue(); ++i) {
      Construct(ElementOf(lvalue, i), array->getElementType(), construction, steps);
    }
    return;
  }
  if (!constructor.hasBody()) Refuse("the constructor of " + constructor.getNameAsString());
  std::vector<Code> arguments =
      Arguments({construction.arg_begin(), construction.arg_end()}, steps);
  arguments.insert(arguments.begin(), AddressOf(lvalue));
  steps.push_back(Invoke({&constructor}, arguments));
}

void ExpressionPrinter::InitializeFromList(const Code& lvalue, const clang::InitListExpr& list,
                                           Steps& steps) {
  const clang::ConstantArrayType& array = *context_.getAsConstantArrayType(list.getType());
  const bool zeros = IsAllZeros(list.getArrayFiller());
  const uint64_t count = zeros ? list.getNumInits() : array.getSize().getZExtValue();
  if (count > list.getNumInits() + kMaxUnrolledElements) {
    Refuse("a long array of objects with a constructor");
  }
  if (zeros && list.hasArrayFiller()) Clear(lvalue, list.getType(), steps);
  for (uint64_t i = 0; i < count; ++i) {
    Initialize(ElementOf(lvalue, i), array.getElementType(),
               i < list.getNumInits() ? *list.getInit(i) : *list.getArrayFiller(), steps);
  }
}

void ExpressionPrinter::Initialize(const Code& lvalue, QualType type, const Expr& initialiser,
                                   Steps& steps) {
  const Expr& inner = Stripped(initialiser);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  const bool pending = FindHoisted(inner) == nullptr;
  const auto* construction = pending ? dyn_cast<clang::CXXConstructExpr>(&inner) : nullptr;
  const auto* list = pending ? dyn_cast<clang::InitListExpr>(&inner) : nullptr;
  const bool aggregate = list != nullptr || (pending && isa<clang::LambdaExpr>(inner));
  if (IsAllZeros(&inner)) return Clear(lvalue, type, steps);
  if (construction != nullptr && CopiedBy(inner) == nullptr) {
    return Construct(lvalue, type, *construction, steps);
  }
  if (list != nullptr && type->isArrayType()) return InitializeFromList(lvalue, *list, steps);
  if (const auto* text = dyn_cast<clang::StringLiteral>(&inner); text && type->isArrayType()) {
    Clear(lvalue, type, steps);
    for (size_t i = 0; i < text->getLength(); ++i) {
      steps.push_back(Infix(ElementOf(lvalue, i), "=", {absl::StrCat(text->getCodeUnit(i))}));
    }
  } else if (aggregate && type->isRecordType()) {
    const Exprs elements = ElementsOf(inner);
    const std::vector<Subobject> parts = SubobjectsInitialisedBy(types_, inner);
    for (size_t i = 0; i < parts.size() && i < elements.size(); ++i) {
      const bool by_default = isa<clang::CXXDefaultInitExpr>(elements[i]);
      const llvm::SaveAndRestore<Code> object(this_, by_default ? AddressOf(lvalue) : this_);
      Initialize(Access(lvalue, parts[i]), parts[i].type, *elements[i], steps);
    }
  } else if (IsEmptyClass(type)) {
    steps.push_back(Discard(CopiedBy(inner) != nullptr ? *CopiedBy(inner) : inner));
  } else {
    const Code value = type->isReferenceType() ? Operand(initialiser) : Unconverted(initialiser);
    Unify(Loaded(lvalue).slots, value.slots);
    steps.push_back(Infix(lvalue, "=", value));
  }
}

Steps ExpressionPrinter::ConstructSubobjects(const clang::CXXConstructorDecl& constructor) {
  Steps steps;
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
    Initialize(lvalue, type, *initialiser->getInit(), steps);
  }
  return steps;
}

}  // namespace encke::kernels::to_opencl
