// Printer: operators and conversions.
#include "absl/strings/escaping.h"
#include "kernels/port/to_cuda/printer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace encke::kernels::to_cuda {
namespace {

bool IsImplicitInCpp(const Expr& expression) {
  const auto* cast = dyn_cast<clang::ImplicitCastExpr>(&expression);
  return cast != nullptr && (cast->getCastKind() == clang::CK_IntegralCast ||
                             cast->getCastKind() == clang::CK_IntegralToBoolean ||
                             cast->getCastKind() == clang::CK_PointerToBoolean);
}

// Whether C++ may give the expression another type than C does, such as bool or char for int.
bool MayHaveOtherType(const Expr& expression) {
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(&expression)) {
    return binary->isComparisonOp() || binary->isLogicalOp() || binary->isCommaOp();
  }
  if (const auto* unary = dyn_cast<clang::UnaryOperator>(&expression)) {
    return unary->getOpcode() == clang::UO_LNot;
  }
  return IsImplicitInCpp(expression) ||
         isa<clang::ConditionalOperator, clang::CharacterLiteral>(expression);
}

bool IsConvertedLiteral(const Expr& expression) {
  if (!isa<clang::ImplicitCastExpr>(expression)) return false;
  const Expr* inner = expression.IgnoreParenImpCasts();
  const auto* sign = dyn_cast<clang::UnaryOperator>(inner);
  if (sign != nullptr && sign->getOpcode() == clang::UO_Minus) inner = sign->getSubExpr();
  return isa<clang::IntegerLiteral, clang::FloatingLiteral>(inner);
}

// In C++ a compound literal is a temporary, which does not last until the end of the block.
bool IsInCompoundLiteral(const Expr& expression) {
  const Expr* inner = expression.IgnoreParens();
  const auto* member = dyn_cast<clang::MemberExpr>(inner);
  if (member != nullptr && !member->isArrow()) return IsInCompoundLiteral(*member->getBase());
  return isa<clang::CompoundLiteralExpr>(inner);
}

bool IsVoidPointer(const Expr* operand) { return operand->getType()->isVoidPointerType(); }

std::string DescribeExpression(const Expr& expression) {
  if (isa<clang::BlockExpr>(expression)) return "a block";
  if (isa<clang::StmtExpr>(expression)) return "a statement in an expression";
  if (isa<clang::BinaryConditionalOperator>(expression)) return "a ?: without its middle";
  return absl::StrCat("an expression of the kind ", expression.getStmtClassName());
}

}  // namespace

Code Printer::Expression(const Expr& expression) {
  const clang::SourceLocation location = expression.getExprLoc();
  const llvm::SaveAndRestore outer(diag_.location(),
                                   location.isValid() ? location : diag_.location());
  const QualType type = expression.getType();
  if (type->isHalfType() && expression.isPRValue()) Refuse("half arithmetic");
  // Spelling the type refuses one that cannot be ported.
  if (!type->isArrayType() && !type->isFunctionType()) types_.Spell(type);
  return Dispatch(expression);
}

Code Printer::ExactlyTyped(const Expr& expression) {
  const Expr& inner = *expression.IgnoreParens();
  const QualType type = inner.getType();
  const bool retyped = type->isIntegerType() && MayHaveOtherType(inner);
  if (retyped && IsConvertedLiteral(inner)) {
    if (std::optional<Code> value = Fold(inner)) return *std::move(value);
  }
  Code code = Expression(inner);
  return retyped || code.text == "nullptr" ? CastOf(types_.Spell(type), code) : std::move(code);
}

Code Printer::Dispatch(const Expr& expression) {
  if (const Expr* inner = expression.IgnoreParens(); inner != &expression) {
    return {Expression(*inner).As(Code::kPostfix)};
  }
  if (const auto* cast = dyn_cast<clang::CastExpr>(&expression)) return Cast(*cast);
  if (const auto* name = dyn_cast<clang::DeclRefExpr>(&expression)) return Reference(*name);
  if (const auto* two = dyn_cast<clang::BinaryOperator>(&expression)) return Binary(*two);
  if (const auto* one = dyn_cast<clang::UnaryOperator>(&expression)) return Unary(*one);
  if (const auto* call = dyn_cast<clang::CallExpr>(&expression)) return Call(*call);
  if (const auto* choice = dyn_cast<clang::ConditionalOperator>(&expression)) {
    return Conditional(*choice);
  }
  if (const auto* subscript = dyn_cast<clang::ArraySubscriptExpr>(&expression)) {
    return Subscript(*subscript);
  }
  if (const auto* member = dyn_cast<clang::MemberExpr>(&expression)) {
    return {absl::StrCat(Expression(*member->getBase()).As(Code::kPostfix),
                         member->isArrow() ? "->" : ".", names_.Local(*member->getMemberDecl()))};
  }
  if (isa<clang::ExtVectorElementExpr>(expression)) return ReadSwizzle(SwizzleOf(expression));
  if (const auto* as = dyn_cast<clang::AsTypeExpr>(&expression)) {
    return CallOf("cl::as<" + types_.Spell(as->getType()) + ">", {Argument(*as->getSrcExpr())});
  }
  if (const auto* literal = dyn_cast<clang::CompoundLiteralExpr>(&expression)) {
    const std::string value = Initialiser(*literal->getInitializer(), false);
    return {literal->getType()->isScalarType() ? "(" + value + ")" : value};
  }
  if (const auto* constant = dyn_cast<clang::ConstantExpr>(&expression)) {
    return Expression(*constant->getSubExpr());
  }
  if (isa<clang::IntegerLiteral, clang::FloatingLiteral, clang::CharacterLiteral,
          clang::CXXBoolLiteralExpr, clang::UnaryExprOrTypeTraitExpr, clang::OffsetOfExpr>(
          expression)) {
    return Literal(expression);
  }
  Refuse(DescribeExpression(expression));
}

Code Printer::Cast(const clang::CastExpr& cast) {
  const Expr& source = *cast.getSubExpr();
  const QualType type = cast.getType();
  const auto operand = [&] {
    return IsImplicitInCpp(source) ? ExactlyTyped(source) : Expression(source);
  };
  if (IsImplicitInCpp(cast)) return operand();
  if (cast.getCastKind() == clang::CK_LValueToRValue) return Load(source);
  if (type->isPointerType()) return PointerCast(cast);
  if (type->isRealType() && IsConvertedLiteral(cast)) {
    if (std::optional<Code> value = Fold(cast)) return *std::move(value);
  }
  switch (cast.getCastKind()) {
    case clang::CK_NoOp:
    case clang::CK_BitCast:
      if (types_.Spell(type) == types_.Spell(source.getType()))
        return {ExactlyTyped(source).As(Code::kPrefix)};
      return CallOf("cl::as<" + types_.Spell(type) + ">", {Argument(source)});
    case clang::CK_IntegralCast:
    case clang::CK_IntegralToBoolean:
    case clang::CK_IntegralToFloating:
    case clang::CK_FloatingCast:
    case clang::CK_FloatingToBoolean:
    case clang::CK_FloatingToIntegral:
    case clang::CK_PointerToBoolean:
    case clang::CK_ToVoid:
      return CastOf(types_.Spell(type), operand());
    case clang::CK_PointerToIntegral:
      return CastOf(types_.Spell(type), CastOf("size_t", operand()));
    case clang::CK_BooleanToSignedIntegral:
      return CastOf(types_.Spell(type), {"-" + CastOf("int", operand()).text, Code::kPrefix});
    case clang::CK_VectorSplat: {
      const NumericType numeric = types_.Numeric(type);
      const bool converted = types_.Spell(source.getType()) == numeric.Lane().Name();
      return CallOf(absl::StrCat("cl::splat<", numeric.lanes, ">"),
                    {converted ? Argument(source) : CastOf(numeric.Lane().Name(), operand()).text});
    }
    case clang::CK_ZeroToOCLOpaqueType:
      return {"0"};
    default:
      Refuse(absl::StrCat("a conversion of the kind ", cast.getCastKindName()));
  }
}

Code Printer::PointerCast(const clang::CastExpr& cast) {
  const Expr& source = *cast.getSubExpr();
  const std::string type = types_.Spell(cast.getType());
  const bool implicit = isa<clang::ImplicitCastExpr>(cast);
  switch (cast.getCastKind()) {
    case clang::CK_NullToPointer:
      return implicit ? Code{"nullptr"} : CastOf(type, {"nullptr"});
    case clang::CK_IntegralToPointer:
      return CastOf(type, CastOf("size_t", Expression(source)));
    case clang::CK_ArrayToPointerDecay: {
      if (IsInCompoundLiteral(source)) Refuse("the address of a compound literal");
      const Expr* inner = source.IgnoreParens();
      const auto* name = dyn_cast<clang::PredefinedExpr>(inner);
      if (name != nullptr) inner = name->getFunctionName();
      const auto* text = dyn_cast<clang::StringLiteral>(inner);
      if (text == nullptr) return Expression(source);
      if (text->getCharByteWidth() != 1) Refuse("a wide string");
      return CastOf(type, {"\"" + absl::CEscape(text->getBytes().str()) + "\""});
    }
    case clang::CK_NoOp:
    case clang::CK_BitCast:
    case clang::CK_AddressSpaceConversion: {
      const QualType to = cast.getType()->getPointeeType();
      const QualType from = source.getType()->getPointeeType();
      const bool only_qualifies = types_.Spell(to) == types_.Spell(from) && !to->isArrayType() &&
                                  (from.getCVRQualifiers() & ~to.getCVRQualifiers()) == 0;
      return implicit && only_qualifies ? Expression(source) : CastOf(type, Expression(source));
    }
    default:
      Refuse(absl::StrCat("a conversion of the kind ", cast.getCastKindName()));
  }
}

Code Printer::Unary(const clang::UnaryOperator& operation) {
  const Expr& operand = *operation.getSubExpr();
  const QualType type = operand.getType();
  const clang::UnaryOperatorKind kind = operation.getOpcode();
  const std::string symbol = clang::UnaryOperator::getOpcodeStr(kind).str();
  if (kind == clang::UO_Real || kind == clang::UO_Imag) Refuse("the operator " + symbol);
  if (kind == clang::UO_AddrOf && IsInCompoundLiteral(operand)) {
    Refuse("the address of a compound literal");
  }
  if (operation.isIncrementDecrementOp()) {
    if (type->isVectorType()) return StepVector(operation);
    if (type->isBooleanType()) Refuse(symbol + " on a bool");
    if (IsVoidPointer(&operand)) Refuse("arithmetic on a pointer to void");
  } else if (type->isVectorType() && kind != clang::UO_AddrOf) {
    result_.overloads.Operator(symbol, types_.Numeric(operation.getType()), {types_.Numeric(type)});
  }
  const Code code = Expression(operand);
  if (operation.isPostfix()) return {code.As(Code::kPostfix) + symbol};
  // Two signs in a row would read as another operator.
  const bool merges = code.text.starts_with(symbol[0]) && (symbol[0] == '-' || symbol[0] == '+');
  return {symbol + code.As(merges ? Code::kPostfix : Code::kPrefix), Code::kPrefix};
}

Code Printer::Binary(const clang::BinaryOperator& operation) {
  const Expr& left = *operation.getLHS();
  const Expr& right = *operation.getRHS();
  std::string symbol = operation.getOpcodeStr().str();
  if (right.getType()->hasFloatingRepresentation() &&
      operation.getFPFeaturesInEffect(context_.getLangOpts()).getFPContractMode() ==
          clang::LangOptions::FPM_Off) {
    result_.forbids_contraction = true;
  }
  if ((symbol[0] == '+' || symbol[0] == '-') && (IsVoidPointer(&left) || IsVoidPointer(&right))) {
    Refuse("arithmetic on a pointer to void");
  }
  const bool of_vectors = operation.getType()->isVectorType() && !operation.isCommaOp();
  if (operation.isAssignmentOp()) {
    if (of_vectors) {
      symbol.pop_back();
      return AssignVector(left, symbol, types_.Numeric(right.getType()), Expression(right));
    }
    if (right.getType()->isVectorType()) Refuse("a vector assigned to a scalar");
    if (left.getType()->isRecordType() && left.getType().isVolatileQualified()) {
      Refuse("a copy of a volatile struct");
    }
  } else if (of_vectors) {
    result_.overloads.Operator(symbol, types_.Numeric(operation.getType()),
                               {types_.Numeric(left.getType()), types_.Numeric(right.getType())});
  }
  const bool shifts = !of_vectors && (operation.isShiftOp() || operation.isShiftAssignOp());
  Code code = Expression(left);
  code.text += operation.isCommaOp() ? ", " : " " + symbol + " ";
  code.text += (shifts ? ShiftCount(operation) : Expression(right)).text;
  code.precedence = operation.isCommaOp() ? Code::kComma : Code::kInfix;
  return code;
}

// OpenCL takes a shift count modulo the width of the promoted left operand.
Code Printer::ShiftCount(const clang::BinaryOperator& shift) {
  const Expr& count = *shift.getRHS();
  const uint64_t mask = std::max<uint64_t>(context_.getTypeSize(shift.getType()), 32) - 1;
  const std::optional<llvm::APSInt> known = count.getIntegerConstantExpr(context_);
  if (known && known->isNonNegative() && known->ule(mask)) return Expression(count);
  return {absl::StrCat("(", Expression(count).As(Code::kPrefix), " & ", mask, ")")};
}

Code Printer::Conditional(const clang::ConditionalOperator& choice) {
  const Expr& condition = *choice.getCond();
  if (!condition.getType()->isVectorType()) {
    std::string text = Expression(condition).text + " ? ";
    text += Expression(*choice.getTrueExpr()).text + " : ";
    return {text + Expression(*choice.getFalseExpr()).text, Code::kInfix};
  }
  const NumericType numeric = types_.Numeric(choice.getType());
  const std::optional<std::string> select = result_.overloads.BuiltIn(
      "select", numeric, {numeric, numeric, types_.Numeric(condition.getType())});
  if (!select) Refuse("a choice between such vectors");
  return CallOf(*select, {Argument(*choice.getFalseExpr()), Argument(*choice.getTrueExpr()),
                          Argument(condition)});
}

Code Printer::Subscript(const clang::ArraySubscriptExpr& subscript) {
  const Expr& base = *subscript.getBase();
  const bool of_vector = base.getType()->isVectorType();
  if (of_vector && isa<clang::ExtVectorElementExpr>(base.IgnoreParens())) {
    Refuse("a subscript of a swizzle");
  }
  const std::string whole = Expression(base).As(Code::kPostfix);
  return {absl::StrCat(whole, of_vector ? ".s[" : "[",
                       Expression(*subscript.getIdx()).As(Code::kInfix), "]")};
}

}  // namespace encke::kernels::to_cuda
