// ExpressionPrinter: conversions.
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

bool IsRawMemory(QualType type) { return type->isVoidType() || type->isCharType(); }

// Whether C applies this conversion implicitly to an operand, an argument or an initialiser.
bool IsImplicitInC(const clang::CastExpr& cast) {
  if (!isa<clang::ImplicitCastExpr>(cast)) return false;
  return cast.getCastKind() == clang::CK_IntegralCast ||
         cast.getCastKind() == clang::CK_IntegralToFloating ||
         (cast.getCastKind() == clang::CK_FloatingCast && IsDouble(cast.getType()));
}

}  // namespace

Code ExpressionPrinter::Convert(const Code& value, QualType from, QualType to,
                                const std::string& rounding) {
  if (context_.hasSameUnqualifiedType(from, to)) return value;
  if (!from->isArithmeticType() && !from->isEnumeralType())
    Refuse("an argument that is not a number");
  if (to->isBooleanType()) return Infix(value, "!=", {"0"});
  const std::string name = types_.Scalar(to);
  if (!from->isRealFloatingType() || to->isRealFloatingType()) return CastOf(name, value);
  // An NVIDIA GPU saturates to 32 or 64 bits, and a narrower type takes the low bits of that.
  const bool wide = context_.getTypeSize(to) == 64;
  const std::string source = types_.Scalar(from);
  const std::string result = absl::StrCat(name[0] == 'u' ? "u" : "", wide ? "long" : "int");
  const char* of_nan = wide ? "LONG_MIN" : IsDouble(from) ? "INT_MIN" : "0";
  const std::string helper = unit_.Helper(
      absl::StrCat(source, "_to_", result, rounding), result, absl::StrCat("(", source, " a)"),
      absl::Substitute("{ return isnan(a) ? ($0)$1 : convert_$0_sat$2(a); }", result, of_nan,
                       rounding));
  return name == result ? CallOf(helper, {value}) : CastOf(name, CallOf(helper, {value}));
}

Code ExpressionPrinter::Unconverted(const Expr& expression) {
  const auto* cast = dyn_cast<clang::CastExpr>(&expression);
  if (cast == nullptr || !IsImplicitInC(*cast) || FindHoisted(*cast) != nullptr)
    return RValue(expression);
  if (std::optional<Code> direct = LaunchArithmetic(*cast)) return *std::move(direct);
  const Expr& operand = *cast->getSubExpr();
  if (isa<clang::IntegerLiteral>(operand) && !cast->getType()->isIntegerType())
    return RValue(expression);
  return RValue(operand);
}

Code ExpressionPrinter::Reinterpret(const Code& pointer, QualType from, QualType to) {
  const QualType source = context_.getBaseElementType(from).getCanonicalType();
  const QualType target = context_.getBaseElementType(to).getCanonicalType();
  if (!context_.hasSimilarType(source, target)) {
    if (types_.SlotCount(from) > 0 || types_.SlotCount(to) > 0) {
      Refuse("a cast that treats a pointer as data");
    }
    const auto alignment = [&](QualType type) {
      return type->isVoidType() ? context_.getCharWidth() : context_.getTypeAlign(type);
    };
    if (alignment(target) > alignment(source)) inference_.NoteRealignment();
    if (!IsRawMemory(source) && !IsRawMemory(target)) inference_.NotePunned(target.getTypePtr());
  }
  Code result = CastOf(types_.Declare(context_.getPointerType(to), "", pointer.slots), pointer);
  result.slots = pointer.slots;
  return result;
}

Code ExpressionPrinter::ToBase(Code lvalue, QualType derived, const clang::CastExpr& cast) {
  for (const clang::CXXBaseSpecifier* step : cast.path()) {
    for (const Subobject& part : types_.SubobjectsOf(*derived->getAsCXXRecordDecl())) {
      if (part.field == nullptr && context_.hasSameUnqualifiedType(part.type, step->getType())) {
        lvalue = Access(lvalue, part);
      }
    }
    derived = step->getType();
  }
  return lvalue;
}

Code ExpressionPrinter::CastLValue(const clang::CastExpr& cast) {
  const Expr& operand = *cast.getSubExpr();
  switch (cast.getCastKind()) {
    case clang::CK_NoOp:
    case clang::CK_LValueBitCast:
      return Dereferenced(
          Reinterpret(AddressOf(LValue(operand)), operand.getType(), cast.getType()));
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase:
      return ToBase(LValue(operand), operand.getType(), cast);
    case clang::CK_BaseToDerived:
      Refuse("a cast from a base class to a derived one");
    default:
      Refuse(absl::StrCat("a cast of the kind ", cast.getCastKindName()));
  }
}

Code ExpressionPrinter::Cast(const clang::CastExpr& cast) {
  const Expr& operand = *cast.getSubExpr();
  const QualType from = operand.getType();
  const QualType to = cast.getType();
  const auto* implicit = dyn_cast<clang::ImplicitCastExpr>(&cast);
  if (IsDouble(to) && (implicit == nullptr || implicit->isPartOfExplicitCast())) {
    diag_.NeedDouble(Diagnostics::DoubleCause::kWritten);
  }
  switch (cast.getCastKind()) {
    case clang::CK_LValueToRValue:
      return Load(operand);
    case clang::CK_ToVoid:
      return Discard(operand);
    case clang::CK_IntegralCast:
    case clang::CK_IntegralToFloating:
    case clang::CK_IntegralToBoolean:
    case clang::CK_FloatingCast:
    case clang::CK_FloatingToIntegral:
    case clang::CK_FloatingToBoolean:
      // A constant such as (float)M_PI must not cause a need for doubles.
      if (IsDouble(from) || isa<clang::IntegerLiteral>(operand)) {
        if (const auto value = Evaluated(context_, cast)) return Number(cast, *value);
      }
      return Convert(RValue(operand), from, to);
    case clang::CK_PointerToBoolean:
      return Infix(RValue(operand), "!=", {"0"});
    case clang::CK_NullToPointer:
      if (operand.HasSideEffects(context_)) break;
      return {.text = "0", .slots = Unknowns(to)};
    case clang::CK_ArrayToPointerDecay: {
      const Code array = LValue(operand);
      if (!array.first_element.empty()) return {.text = array.first_element, .slots = array.slots};
      return {array.text, array.prec, array.slots};
    }
    case clang::CK_NoOp:
      if (!to->isPointerType() || isa<clang::ImplicitCastExpr>(cast) ||
          context_.hasSameUnqualifiedType(from, to)) {
        return RValue(operand);
      }
      [[fallthrough]];
    case clang::CK_BitCast:
      if (!to->isPointerType() || !from->isPointerType()) break;
      return Reinterpret(RValue(operand), from->getPointeeType(), to->getPointeeType());
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase:
      return AddressOf(ToBase(Dereferenced(RValue(operand)), from->getPointeeType(), cast));
    case clang::CK_BaseToDerived:
      Refuse("a cast from a base class to a derived one");
    case clang::CK_PointerToIntegral:
      if (!from->isPointerType()) break;
      return CastOf(types_.Scalar(to), CastOf("uintptr_t", RValue(operand)));
    case clang::CK_IntegralToPointer:
      Refuse("a pointer made from an integer");
    case clang::CK_FunctionToPointerDecay:
      Refuse("a pointer to a function");
    default:
      break;
  }
  Refuse(absl::StrCat("a cast of the kind ", cast.getCastKindName()));
}

}  // namespace encke::kernels::to_opencl
