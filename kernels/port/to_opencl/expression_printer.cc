#include "kernels/port/to_opencl/expression_printer.h"

#include "kernels/port/to_opencl/builtins.h"

namespace encke::kernels::to_opencl {
namespace {

std::string Describe(const Expr& expression) {
  switch (expression.getStmtClass()) {
    case clang::Stmt::CXXNewExprClass:
    case clang::Stmt::CXXDeleteExprClass:
      return "dynamic allocation";
    case clang::Stmt::StmtExprClass:
      return "a statement used as an expression";
    case clang::Stmt::ArrayInitLoopExprClass:
      return "an implicit copy of an array";
    case clang::Stmt::CXXStdInitializerListExprClass:
      return "an initializer_list";
    default:
      return absl::StrCat("an expression of the kind ", expression.getStmtClassName());
  }
}

bool IsAlwaysConstant(const Expr& expression) {
  return isa<clang::IntegerLiteral, clang::FloatingLiteral, clang::CharacterLiteral,
             clang::CXXBoolLiteralExpr, clang::UnaryExprOrTypeTraitExpr, clang::TypeTraitExpr,
             clang::SizeOfPackExpr, clang::OffsetOfExpr, clang::CXXNoexceptExpr,
             clang::DeclRefExpr>(expression);
}

// Keeps the parentheses that the author thought helpful.
Code AsWritten(const Expr& expression, Code code) {
  if (isa<clang::ParenExpr>(expression) && code.prec < Prec::kUnary) {
    code.text = code.As(Prec::kUnary);
    code.prec = Prec::kPostfix;
  }
  return code;
}

}  // namespace

std::vector<std::string> ExpressionPrinter::Parameters() {
  std::vector<std::string> parameters;
  const Slots* slots = spec_.operands.data();
  const auto* method = dyn_cast<clang::CXXMethodDecl>(spec_.function);
  // With loops over the threads, a callee gets each parameter as an array.
  const auto declare = [&](QualType type, const std::string& name) {
    parameters.push_back(loops_threads() ? types_.DeclareMutable(type, name + "[]", *slots)
                                         : types_.Declare(type, name, *slots));
    return loops_threads() ? OfThread(name) : name;
  };
  if (method != nullptr && method->isInstance()) {
    this_ = {.text = declare(method->getThisType(), scopes_.Local("self")), .slots = *slots};
    ++slots;
    if (method->getParent()->isLambda()) BindCaptures(*method->getParent());
  }
  for (const clang::ParmVarDecl* parameter : spec_.function->parameters()) {
    const Diagnostics::Scope scope(diag_, parameter->getLocation());
    const QualType type = parameter->getType();
    if (IsDouble(type->isPointerType() ? type->getPointeeType() : type)) {
      diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
    }
    Code lvalue = Named(scopes_.Local(SafeName(parameter->getNameAsString())), kPrivate, *slots);
    if (spec_.function != &unit_.analysis().original.kernel) {
      lvalue.text = declare(type, lvalue.text);
    } else {
      parameters.push_back(KernelParameter(*parameter, lvalue));
      if (loops_threads() && (effects_.Escapes(parameter) ||
                              effects_.Of(*spec_.function->getBody()).writes.contains(parameter))) {
        const Code given = std::exchange(lvalue, Temporary(type, *slots, lvalue.text + "_own"));
        parameter_copies_.push_back(Infix(lvalue, "=", given));
      }
    }
    Bind(*parameter, type, lvalue);
    ++slots;
  }
  return parameters;
}

void ExpressionPrinter::BindCaptures(const clang::CXXRecordDecl& closure) {
  llvm::DenseMap<const clang::ValueDecl*, clang::FieldDecl*> fields;
  clang::FieldDecl* outer_this = nullptr;
  closure.getCaptureFields(fields, outer_this);
  const Code object = Dereferenced(this_);
  for (const auto& [variable, field] : fields) {
    Bind(*variable, field->getType(), Access(object, FindField(*field)));
  }
  this_ = {};
  if (outer_this == nullptr) return;
  const Code lvalue = Access(object, FindField(*outer_this));
  this_ = outer_this->getType()->isPointerType() ? Loaded(lvalue) : AddressOf(lvalue);
}

void ExpressionPrinter::Bind(const clang::Decl& variable, QualType type, const Code& storage) {
  variables_[&variable] = type->isReferenceType() ? Dereferenced(Loaded(storage)) : storage;
}

Slots ExpressionPrinter::Unknowns(QualType type) {
  const size_t count = types_.SlotCount(type);
  return count == 0 ? Slots() : inference_.Unknowns(key_, next_unknown_++, count);
}

void ExpressionPrinter::Unify(const Slots& first, const Slots& second) {
  static constexpr const char* kSpaces[] = {"a thread's own", "global", "shared", "constant"};
  if (first.size() != second.size()) Refuse("a pointer that cannot be followed");
  for (size_t i = 0; i < first.size(); ++i) {
    if (inference_.Unify(first[i], second[i])) continue;
    const auto [one, other] =
        std::minmax({inference_.Resolve(first[i]), inference_.Resolve(second[i])});
    Refuse(absl::StrCat("a pointer into either ", kSpaces[one], " or ", kSpaces[other], " memory"));
  }
}

Code ExpressionPrinter::Temporary(QualType type, const Slots& contents, const std::string& name) {
  if (loops_threads()) return Named(ThreadArray(type, name, contents), kPrivate, contents);
  Code lvalue = Named(scopes_.Hoisted(name), kPrivate, contents);
  // A thread that is not live still passes and returns temporaries, so they must be initialised.
  const char* zero = !spec_.predicated                                 ? ""
                     : type->isScalarType() || type->isReferenceType() ? " = 0"
                                                                       : " = {0}";
  temporaries_.push_back(
      absl::StrCat(types_.DeclareMutable(type, lvalue.text, contents), zero, ";"));
  return lvalue;
}

std::string ExpressionPrinter::ThreadArray(QualType type, const std::string& name,
                                           const Slots& contents, const std::string& alignment) {
  const std::string array = scopes_.Hoisted(name);
  if (alignment.empty()) {
    temporaries_.push_back(types_.DeclareMutable(type, ForAllThreads(array), contents) + ";");
    return OfThread(array);
  }
  temporaries_.push_back(absl::StrCat("struct { ", types_.DeclareMutable(type, "own", contents),
                                      alignment, "; } ", ForAllThreads(array), ";"));
  return OfThread(array) + ".own";
}

Code ExpressionPrinter::Spill(const Code& value, QualType type, Steps& steps) {
  const Code lvalue = Temporary(type, value.slots);
  steps.push_back(Infix(lvalue, "=", value));
  return Loaded(lvalue);
}

Code ExpressionPrinter::Number(const Expr& expression, const clang::APValue& value) {
  if (isa<clang::FloatingLiteral>(expression) && IsDouble(expression.getType())) {
    diag_.NeedDouble(Diagnostics::DoubleCause::kLiteral, ShortestDigits(value.getFloat()));
  }
  Code number = Literal(types_, value, expression.getType(), IsHexLiteral(context_, expression));
  if (const auto* ref = dyn_cast<clang::DeclRefExpr>(&expression)) {
    absl::StrAppend(&number.text, " /* ", ref->getDecl()->getNameAsString(), " */");
  }
  return number;
}

const Code* ExpressionPrinter::FindHoisted(const Expr& expression) const {
  const auto found = hoisted_.operands.find(&Stripped(expression));
  return found != hoisted_.operands.end() ? &found->second : nullptr;
}

Code ExpressionPrinter::RValue(const Expr& expression) {
  if (expression.isGLValue()) return Load(expression);
  if (const Code* value = FindHoisted(expression)) return *value;
  const Expr& inner = Stripped(expression);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  if (std::optional<Code> direct = LaunchArithmetic(inner)) return *std::move(direct);
  if (IsAlwaysConstant(inner)) {
    if (const auto value = Evaluated(context_, inner)) return Number(inner, *value);
  }
  switch (inner.getStmtClass()) {
    case Stmt::UnaryOperatorClass:
      return Unary(llvm::cast<clang::UnaryOperator>(inner));
    case Stmt::BinaryOperatorClass:
      return AsWritten(expression, Binary(llvm::cast<clang::BinaryOperator>(inner)));
    case Stmt::ConditionalOperatorClass:
      return Conditional(
          llvm::cast<clang::ConditionalOperator>(inner),
          inner.getType()->isVoidType() ? &ExpressionPrinter::Discard : &ExpressionPrinter::RValue);
    case Stmt::CXXThisExprClass:
      if (this_.text.empty()) break;
      return this_;
    case Stmt::CXXNullPtrLiteralExprClass:
    case Stmt::GNUNullExprClass:
      return {"0"};
    case Stmt::CXXConstructExprClass:
    case Stmt::CXXTemporaryObjectExprClass:
    case Stmt::InitListExprClass:
    case Stmt::LambdaExprClass:
    case Stmt::ImplicitValueInitExprClass:
    case Stmt::CXXScalarValueInitExprClass:
      return Object(inner);
    case Stmt::CompoundLiteralExprClass:
      return RValue(*llvm::cast<clang::CompoundLiteralExpr>(inner).getInitializer());
    default:
      if (const auto* cast = dyn_cast<clang::CastExpr>(&inner)) return Cast(*cast);
      if (const auto* call = dyn_cast<clang::CallExpr>(&inner)) return Call(*call);
  }
  Refuse(Describe(inner));
}

Code ExpressionPrinter::LValue(const Expr& expression) {
  const Expr& inner = Stripped(expression);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  if (inner.isPRValue()) return Materialize(inner);
  if (const Code* address = FindHoisted(inner)) return Dereferenced(*address);
  if (TargetOf(inner) != nullptr) return AssignedLValue(inner);
  switch (inner.getStmtClass()) {
    case Stmt::DeclRefExprClass:
      return DeclRef(llvm::cast<clang::DeclRefExpr>(inner));
    case Stmt::MemberExprClass:
      return Member(llvm::cast<clang::MemberExpr>(inner));
    case Stmt::ArraySubscriptExprClass:
      return Element(llvm::cast<clang::ArraySubscriptExpr>(inner));
    case Stmt::MaterializeTemporaryExprClass:
      return Materialize(*llvm::cast<clang::MaterializeTemporaryExpr>(inner).getSubExpr());
    case Stmt::ConditionalOperatorClass:
      return Dereferenced(
          Conditional(llvm::cast<clang::ConditionalOperator>(inner), &ExpressionPrinter::Operand));
    case Stmt::StringLiteralClass:
      if (llvm::cast<clang::StringLiteral>(inner).getCharByteWidth() != 1) break;
      return Named(Quoted(llvm::cast<clang::StringLiteral>(inner).getBytes()), kConstant, {});
    case Stmt::UnaryOperatorClass:
      if (llvm::cast<clang::UnaryOperator>(inner).getOpcode() != clang::UO_Deref) break;
      return Dereferenced(RValue(*llvm::cast<clang::UnaryOperator>(inner).getSubExpr()));
    case Stmt::BinaryOperatorClass: {
      const auto& comma = llvm::cast<clang::BinaryOperator>(inner);
      if (!comma.isCommaOp()) Refuse("a pointer to a member");
      const Code first = Discard(*comma.getLHS());
      return Dereferenced(Sequence({first}, Operand(*comma.getRHS())));
    }
    default:
      if (const auto* cast = dyn_cast<clang::CastExpr>(&inner)) return CastLValue(*cast);
      if (const auto* call = dyn_cast<clang::CallExpr>(&inner)) return Dereferenced(Call(*call));
  }
  Refuse(Describe(inner));
}

// Avoids taking an address where it can, so that the lvalue may be in any address space.
Code ExpressionPrinter::Load(const Expr& lvalue) {
  const Expr& inner = Stripped(lvalue);
  if (inner.isPRValue()) return RValue(inner);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  if (hoisted_.values.contains(&inner)) return hoisted_.values[&inner];
  if (const Code* address = FindHoisted(inner)) return Loaded(Dereferenced(*address));
  if (std::optional<Code> constant = NamedConstant(inner)) return *std::move(constant);
  if (IsDouble(inner.getType())) diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
  if (TargetOf(inner) != nullptr && !IsEmptyClass(inner.getType())) return Assign(inner);
  if (const auto* temporary = dyn_cast<clang::MaterializeTemporaryExpr>(&inner)) {
    return RValue(*temporary->getSubExpr());
  }
  if (const auto* choice = dyn_cast<clang::ConditionalOperator>(&inner)) {
    return Conditional(*choice, &ExpressionPrinter::Load);
  }
  if (const auto* call = dyn_cast<clang::CallExpr>(&inner)) {
    const bool plain = inner.getType().isConstQualified() && !inner.getType().isVolatileQualified();
    if (plain) return Call(*call, true);
  }
  if (const auto* launch = LaunchVariable(inner))
    return LaunchVector(inner.getType(), launch->getName());
  if (const auto part = LaunchPartOf(inner)) return CastOf("uint", LaunchValue(*part));
  const auto* member = dyn_cast<clang::MemberExpr>(&inner);
  const auto* field =
      member != nullptr ? dyn_cast<clang::FieldDecl>(member->getMemberDecl()) : nullptr;
  if (field != nullptr && !field->getType()->isReferenceType() && !member->isArrow()) {
    const Expr& base = Stripped(*member->getBase());
    if (isa<clang::MaterializeTemporaryExpr, clang::ConditionalOperator>(base)) {
      return Access(Load(base), FindField(*field), false);
    }
  }
  const Code code = LValue(inner);
  NoteAccess(inner, code, lvalue.getType());
  return Loaded(code);
}

void ExpressionPrinter::NoteAccess(const Expr& access, const Code& lvalue, QualType type) {
  const Expr* target = TargetOf(access);
  const bool is_exchange =
      unit_.analysis().exchanges.contains(target != nullptr ? target->IgnoreParens() : &access);
  if (!type.isVolatileQualified() && !is_exchange) return;
  const Slot space = inference_.Resolve(lvalue.slots[0]);
  if (space == kLocal || (space == kGlobal && type.isVolatileQualified() && is_exchange)) {
    inference_.NoteLockstep(&access);
  }
}

Code ExpressionPrinter::Discard(const Expr& expression) {
  const Expr& inner = Stripped(expression);
  const Diagnostics::Scope scope(diag_, inner.getExprLoc());
  if (FindHoisted(inner) != nullptr || hoisted_.values.contains(&inner)) return {};
  if (TargetOf(inner) != nullptr) return Assign(inner);
  if (const auto* call = dyn_cast<clang::CallExpr>(&inner)) {
    return CallsIntrinsic(*call, "printf") ? Printf(*call) : Call(*call);
  }
  if (const auto* choice = dyn_cast<clang::ConditionalOperator>(&inner)) {
    return Conditional(*choice, &ExpressionPrinter::Discard);
  }
  const auto* comma = dyn_cast<clang::BinaryOperator>(&inner);
  if (comma != nullptr && comma->isCommaOp()) {
    const Code first = Discard(*comma->getLHS());
    return Sequence({first}, Discard(*comma->getRHS()));
  }
  const auto* cast = dyn_cast<clang::CastExpr>(&inner);
  if (cast != nullptr && cast->getCastKind() == clang::CK_ToVoid)
    return Discard(*cast->getSubExpr());
  return inner.HasSideEffects(context_) ? CastOf("void", Operand(inner)) : Code();
}

Code ExpressionPrinter::Condition(const Expr& expression) {
  const auto* cast = dyn_cast<clang::ImplicitCastExpr>(&Stripped(expression));
  const bool tests = cast != nullptr && FindHoisted(*cast) == nullptr &&
                     (cast->getCastKind() == clang::CK_IntegralToBoolean ||
                      cast->getCastKind() == clang::CK_PointerToBoolean);
  return RValue(tests ? *cast->getSubExpr() : expression);
}

Code ExpressionPrinter::Operand(const Expr& expression) {
  return expression.isGLValue() ? AddressOf(LValue(expression)) : Unconverted(expression);
}

std::vector<Code> ExpressionPrinter::Operands(const Exprs& expressions, Steps& steps,
                                              const std::function<Code(const Expr&)>& print) {
  std::vector<Code> operands;
  for (size_t i = 0; i < expressions.size(); ++i) {
    const Expr& expression = *expressions[i];
    const auto conflicts = [&](const Expr* later) {
      return effects_.Of(expression).ConflictsWith(effects_.Of(*later));
    };
    operands.push_back(print(expression));
    if (std::none_of(expressions.begin() + i + 1, expressions.end(), conflicts)) continue;
    const QualType type = expression.getType();
    operands.back() = Spill(operands.back(),
                            expression.isGLValue() ? context_.getPointerType(type) : type, steps);
  }
  return operands;
}

std::optional<Code> ExpressionPrinter::NamedConstant(const Expr& lvalue) {
  const auto* ref = dyn_cast<clang::DeclRefExpr>(&Stripped(lvalue));
  if (ref == nullptr || variables_.contains(ref->getDecl())) return std::nullopt;
  const auto* settable = ref->getDecl()->getAttr<clang::CUDAConstantAttr>();
  if (settable != nullptr && !settable->isImplicit()) return std::nullopt;
  const std::optional<clang::APValue> value = Evaluated(context_, *ref);
  if (!value) return std::nullopt;
  if (IsDouble(ref->getType())) diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
  return Number(*ref, *value);
}

Code ExpressionPrinter::DeclRef(const clang::DeclRefExpr& ref) {
  const clang::ValueDecl* named = ref.getDecl();
  if (const auto found = variables_.find(named); found != variables_.end()) return found->second;
  if (const auto* binding = dyn_cast<clang::BindingDecl>(named)) {
    if (binding->getHoldingVar() == nullptr) return LValue(*binding->getBinding());
  }
  if (isa<clang::FunctionDecl>(named)) Refuse("a pointer to a function");
  const auto* variable = dyn_cast<clang::VarDecl>(named);
  if (variable == nullptr) Refuse("this use of " + named->getNameAsString());
  if (LaunchVariable(ref) == nullptr) return unit_.StaticVariable(*variable, instance_.hidden);
  Steps steps;
  const Code copy = Spill(LaunchVector(ref.getType(), named->getName()), ref.getType(), steps);
  return Dereferenced(Sequence(steps, AddressOf(Named(copy.text, kPrivate, {}))));
}

Code ExpressionPrinter::Element(const clang::ArraySubscriptExpr& element) {
  if (!element.getBase()->getType()->isPointerType()) Refuse("a vector of Clang's own");
  Steps steps;
  std::vector<Code> parts = Operands({element.getLHS(), element.getRHS()}, steps,
                                     [&](const Expr& part) { return Unconverted(part); });
  const Expr& index = *element.getRHS();
  if (index.getType()->isSpecificBuiltinType(clang::BuiltinType::UInt) &&
      !Evaluated(context_, index)) {
    parts[1] = CastOf(types_.Index(), parts[1]);
  }
  const Code lvalue{.text = absl::StrCat(parts[0].As(Prec::kPostfix), "[", parts[1].text, "]"),
                    .slots = parts[element.getBase() == element.getLHS() ? 0 : 1].slots};
  return steps.empty() ? lvalue : Dereferenced(Sequence(steps, AddressOf(lvalue)));
}

}  // namespace encke::kernels::to_opencl
