#include "absl/strings/str_cat.h"
#include "clang/AST/Attr.h"
#include "clang/Basic/SourceManager.h"
#include "kernels/port/to_opencl/builtins.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"

namespace encke::kernels::to_opencl {
namespace {

std::string Describe(const clang::Expr& expression) {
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

bool IsAlwaysConstant(const clang::Expr& expression) {
  return llvm::isa<clang::IntegerLiteral, clang::FloatingLiteral, clang::CharacterLiteral,
                   clang::CXXBoolLiteralExpr, clang::UnaryExprOrTypeTraitExpr, clang::TypeTraitExpr,
                   clang::SizeOfPackExpr, clang::OffsetOfExpr, clang::CXXNoexceptExpr,
                   clang::DeclRefExpr>(expression);
}

// Keeps the parentheses that the author thought helpful.
Code AsWritten(const clang::Expr& expression, Code code) {
  if (llvm::isa<clang::ParenExpr>(expression) && code.binds < Binds::kUnary) {
    code.text = code.As(Binds::kUnary);
    code.binds = Binds::kPostfix;
  }
  return code;
}

// threadIdx and its like.
const clang::ValueDecl* LaunchVariable(const clang::Expr& place) {
  const auto* mention = llvm::dyn_cast<clang::DeclRefExpr>(&Bare(place));
  const clang::ValueDecl* named = mention != nullptr ? mention->getDecl() : nullptr;
  return named != nullptr && IsBuiltIn(*named) && LaunchQuery(named->getNameAsString()) != nullptr
             ? named
             : nullptr;
}

}  // namespace

Code Body::Number(const Expr& expression, const clang::APValue& value) {
  bool hex = false;
  if (llvm::isa<clang::IntegerLiteral>(expression) && expression.getExprLoc().isValid()) {
    const char* spelling = context_.getSourceManager().getCharacterData(expression.getExprLoc());
    hex = spelling[0] == '0' && (spelling[1] == 'x' || spelling[1] == 'X');
  }
  if (llvm::isa<clang::FloatingLiteral>(expression) && IsDouble(expression.getType())) {
    site_.NeedDouble(Site::Double::kLiteral, Digits(value.getFloat()));
  }
  Code number = Literal(types_, value, expression.getType(), hex);
  if (const auto* mention = llvm::dyn_cast<clang::DeclRefExpr>(&expression)) {
    absl::StrAppend(&number.text, " /* ", mention->getDecl()->getNameAsString(), " */");
  }
  return number;
}

Code Body::Value(const Expr& expression) {
  if (expression.isGLValue()) return Load(expression);
  const Expr& bare = Bare(expression);
  const Site::Visit visit(site_, bare.getExprLoc());
  if (IsAlwaysConstant(bare)) {
    if (const auto value = Evaluated(context_, bare)) return Number(bare, *value);
  }
  switch (bare.getStmtClass()) {
    case Stmt::UnaryOperatorClass:
      return Unary(llvm::cast<clang::UnaryOperator>(bare));
    case Stmt::BinaryOperatorClass:
      return AsWritten(expression, Binary(llvm::cast<clang::BinaryOperator>(bare)));
    case Stmt::ConditionalOperatorClass:
      return Choose(llvm::cast<clang::ConditionalOperator>(bare),
                    bare.getType()->isVoidType() ? &Body::Discard : &Body::Value);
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
      return Object(bare);
    case Stmt::CompoundLiteralExprClass:
      return Value(*llvm::cast<clang::CompoundLiteralExpr>(bare).getInitializer());
    default:
      if (const auto* cast = llvm::dyn_cast<clang::CastExpr>(&bare)) return Cast(*cast);
      if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&bare)) return Call(*call);
  }
  Refuse(Describe(bare));
}

Code Body::Place(const Expr& expression) {
  const Expr& bare = Bare(expression);
  const Site::Visit visit(site_, bare.getExprLoc());
  if (bare.isPRValue()) return Materialize(bare);
  if (TargetOf(bare) != nullptr) return AssignedPlace(bare);
  switch (bare.getStmtClass()) {
    case Stmt::DeclRefExprClass:
      return Mention(llvm::cast<clang::DeclRefExpr>(bare));
    case Stmt::MemberExprClass:
      return Member(llvm::cast<clang::MemberExpr>(bare));
    case Stmt::ArraySubscriptExprClass:
      return Element(llvm::cast<clang::ArraySubscriptExpr>(bare));
    case Stmt::MaterializeTemporaryExprClass:
      return Materialize(*llvm::cast<clang::MaterializeTemporaryExpr>(bare).getSubExpr());
    case Stmt::ConditionalOperatorClass:
      return Dereferenced(Choose(llvm::cast<clang::ConditionalOperator>(bare), &Body::Operand));
    case Stmt::StringLiteralClass:
      if (llvm::cast<clang::StringLiteral>(bare).getCharByteWidth() != 1) break;
      return Named(Quoted(llvm::cast<clang::StringLiteral>(bare).getBytes()), kConstant, {});
    case Stmt::UnaryOperatorClass:
      if (llvm::cast<clang::UnaryOperator>(bare).getOpcode() != clang::UO_Deref) break;
      return Dereferenced(Value(*llvm::cast<clang::UnaryOperator>(bare).getSubExpr()));
    case Stmt::BinaryOperatorClass: {
      const auto& comma = llvm::cast<clang::BinaryOperator>(bare);
      if (!comma.isCommaOp()) Refuse("a pointer to a member");
      const Code first = Discard(*comma.getLHS());
      return Dereferenced(After({first}, Operand(*comma.getRHS())));
    }
    default:
      if (const auto* cast = llvm::dyn_cast<clang::CastExpr>(&bare)) return CastPlace(*cast);
      if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&bare))
        return Dereferenced(Call(*call));
  }
  Refuse(Describe(bare));
}

// Where it can, this reads without taking an address, so that the place may be in any space.
Code Body::Load(const Expr& place) {
  const Expr& bare = Bare(place);
  if (bare.isPRValue()) return Value(bare);
  const Site::Visit visit(site_, bare.getExprLoc());
  if (std::optional<Code> constant = NamedConstant(bare)) return *std::move(constant);
  if (IsDouble(bare.getType())) site_.NeedDouble(Site::Double::kWritten);
  if (TargetOf(bare) != nullptr && !IsEmptyClass(bare.getType())) return Assign(bare);
  if (const auto* temporary = llvm::dyn_cast<clang::MaterializeTemporaryExpr>(&bare)) {
    return Value(*temporary->getSubExpr());
  }
  if (const auto* choice = llvm::dyn_cast<clang::ConditionalOperator>(&bare)) {
    return Choose(*choice, &Body::Load);
  }
  if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&bare)) {
    const bool plain = bare.getType().isConstQualified() && !bare.getType().isVolatileQualified();
    if (plain && !made_.contains(call)) return Call(*call, true);
  }
  if (const auto* launch = LaunchVariable(bare))
    return LaunchVector(bare.getType(), launch->getName());
  const auto* member = llvm::dyn_cast<clang::MemberExpr>(&bare);
  const auto* field =
      member != nullptr ? llvm::dyn_cast<clang::FieldDecl>(member->getMemberDecl()) : nullptr;
  if (field != nullptr && !field->getType()->isReferenceType() && !member->isArrow()) {
    if (const clang::ValueDecl* launch = LaunchVariable(*member->getBase())) {
      return CastTo("uint", Called(LaunchQuery(launch->getNameAsString()),
                                   {{absl::StrCat(field->getFieldIndex())}}));
    }
    const Expr& base = Bare(*member->getBase());
    if (llvm::isa<clang::MaterializeTemporaryExpr, clang::ConditionalOperator>(base)) {
      return PartOf(Load(base), FindPart(*field), false);
    }
  }
  const Code code = Place(bare);
  CheckRead(code, place.getType());
  return Loaded(code);
}

// Code that reads volatile shared memory counts on a warp's threads running in step.
void Body::CheckRead(const Code& place, QualType type) const {
  if (type.isVolatileQualified() && inference_.Resolve(place.slots[0]) == kLocal) {
    Refuse("warp-synchronous use of volatile shared memory");
  }
}

Code Body::Discard(const Expr& expression) {
  const Expr& bare = Bare(expression);
  const Site::Visit visit(site_, bare.getExprLoc());
  if (made_.contains(&bare)) return {};
  if (TargetOf(bare) != nullptr) return Assign(bare);
  if (const auto* call = llvm::dyn_cast<clang::CallExpr>(&bare)) {
    const clang::FunctionDecl* callee = CalleeOf(*call);
    const bool prints =
        callee != nullptr && IsPrimitive(*callee) && callee->getNameAsString() == "printf";
    return prints ? Printf(*call) : Call(*call);
  }
  if (const auto* choice = llvm::dyn_cast<clang::ConditionalOperator>(&bare)) {
    return Choose(*choice, &Body::Discard);
  }
  const auto* comma = llvm::dyn_cast<clang::BinaryOperator>(&bare);
  if (comma != nullptr && comma->isCommaOp()) {
    const Code first = Discard(*comma->getLHS());
    return After({first}, Discard(*comma->getRHS()));
  }
  const auto* cast = llvm::dyn_cast<clang::CastExpr>(&bare);
  if (cast != nullptr && cast->getCastKind() == clang::CK_ToVoid)
    return Discard(*cast->getSubExpr());
  return bare.HasSideEffects(context_) ? CastTo("void", Operand(bare)) : Code();
}

Code Body::Condition(const Expr& expression) {
  const auto* cast = llvm::dyn_cast<clang::ImplicitCastExpr>(&Bare(expression));
  const bool tests = cast != nullptr && (cast->getCastKind() == clang::CK_IntegralToBoolean ||
                                         cast->getCastKind() == clang::CK_PointerToBoolean);
  return Value(tests ? *cast->getSubExpr() : expression);
}

Code Body::Operand(const Expr& expression) {
  return expression.isGLValue() ? AddressOf(Place(expression)) : Implied(expression);
}

std::vector<Code> Body::Operands(const Exprs& expressions, Steps& steps,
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
    operands.back() =
        Pin(operands.back(), expression.isGLValue() ? context_.getPointerType(type) : type, steps);
  }
  return operands;
}

std::optional<Code> Body::NamedConstant(const Expr& place) {
  const auto* mention = llvm::dyn_cast<clang::DeclRefExpr>(&Bare(place));
  if (mention == nullptr || variables_.contains(mention->getDecl())) return std::nullopt;
  const auto* settable = mention->getDecl()->getAttr<clang::CUDAConstantAttr>();
  if (settable != nullptr && !settable->isImplicit()) return std::nullopt;
  const std::optional<clang::APValue> value = Evaluated(context_, *mention);
  if (!value) return std::nullopt;
  if (IsDouble(mention->getType())) site_.NeedDouble(Site::Double::kWritten);
  return Number(*mention, *value);
}

Code Body::Mention(const clang::DeclRefExpr& mention) {
  const clang::ValueDecl* named = mention.getDecl();
  if (const auto found = variables_.find(named); found != variables_.end()) return found->second;
  if (const auto* binding = llvm::dyn_cast<clang::BindingDecl>(named)) {
    if (binding->getHoldingVar() == nullptr) return Place(*binding->getBinding());
  }
  if (llvm::isa<clang::FunctionDecl>(named)) Refuse("a pointer to a function");
  const auto* variable = llvm::dyn_cast<clang::VarDecl>(named);
  if (variable == nullptr) Refuse("this use of " + named->getNameAsString());
  if (LaunchVariable(mention) == nullptr) return unit_.Static(*variable, instance_.passed);
  Steps steps;
  const Code copy =
      Pin(LaunchVector(mention.getType(), named->getName()), mention.getType(), steps);
  return Dereferenced(After(steps, AddressOf(Named(copy.text, kPrivate, {}))));
}

Code Body::Element(const clang::ArraySubscriptExpr& element) {
  if (!element.getBase()->getType()->isPointerType()) Refuse("a vector of Clang's own");
  Steps steps;
  const std::vector<Code> parts = Operands({element.getLHS(), element.getRHS()}, steps,
                                           [&](const Expr& part) { return Implied(part); });
  const Code place{.text = absl::StrCat(parts[0].As(Binds::kPostfix), "[", parts[1].text, "]"),
                   .slots = parts[element.getBase() == element.getLHS() ? 0 : 1].slots};
  return steps.empty() ? place : Dereferenced(After(steps, AddressOf(place)));
}

}  // namespace encke::kernels::to_opencl
