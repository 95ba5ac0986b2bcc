#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "kernels/port/to_opencl/constants.h"
#include "kernels/port/to_opencl/function_printer.h"

namespace encke::kernels::to_opencl {
namespace {

bool IsRawMemory(clang::QualType type) { return type->isVoidType() || type->isCharType(); }

// C makes these conversions of an operand, an argument or an initialiser by itself.
bool GoesWithoutSaying(const clang::CastExpr& cast) {
  if (!llvm::isa<clang::ImplicitCastExpr>(cast)) return false;
  return cast.getCastKind() == clang::CK_IntegralCast ||
         cast.getCastKind() == clang::CK_IntegralToFloating ||
         (cast.getCastKind() == clang::CK_FloatingCast && IsDouble(cast.getType()));
}

}  // namespace

Code Body::Convert(const Code& value, QualType from, QualType to, const std::string& rounding) {
  if (context_.hasSameUnqualifiedType(from, to)) return value;
  if (!from->isArithmeticType() && !from->isEnumeralType())
    Refuse("an argument that is not a number");
  if (to->isBooleanType()) return Infix(value, "!=", {"0"});
  const std::string name = types_.Scalar(to);
  if (!from->isRealFloatingType() || to->isRealFloatingType()) return CastTo(name, value);
  // The GPU saturates to 32 or 64 bits, and a narrower type takes the low bits of that.
  const bool wide = context_.getTypeSize(to) == 64;
  const std::string source = types_.Scalar(from);
  const std::string result = absl::StrCat(name[0] == 'u' ? "u" : "", wide ? "long" : "int");
  const char* of_nan = wide ? "LONG_MIN" : IsDouble(from) ? "INT_MIN" : "0";
  const std::string helper = unit_.Helper(
      absl::StrCat(source, "_to_", result, rounding), result, absl::StrCat("(", source, " a)"),
      absl::Substitute("{ return isnan(a) ? ($0)$1 : convert_$0_sat$2(a); }", result, of_nan,
                       rounding));
  return name == result ? Called(helper, {value}) : CastTo(name, Called(helper, {value}));
}

Code Body::Implied(const Expr& expression) {
  const auto* cast = llvm::dyn_cast<clang::CastExpr>(&expression);
  if (cast == nullptr || !GoesWithoutSaying(*cast)) return Value(expression);
  const Expr& operand = *cast->getSubExpr();
  if (llvm::isa<clang::IntegerLiteral>(operand) && !cast->getType()->isIntegerType())
    return Value(expression);
  return Value(operand);
}

Code Body::Reinterpret(const Code& pointer, QualType from, QualType to) {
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
  Code result = CastTo(types_.Declare(context_.getPointerType(to), "", pointer.slots), pointer);
  result.slots = pointer.slots;
  return result;
}

Code Body::ToBase(Code place, QualType derived, const clang::CastExpr& cast) {
  for (const clang::CXXBaseSpecifier* step : cast.path()) {
    for (const Part& part : types_.PartsOf(*derived->getAsCXXRecordDecl())) {
      if (part.field == nullptr && context_.hasSameUnqualifiedType(part.type, step->getType())) {
        place = PartOf(place, part);
      }
    }
    derived = step->getType();
  }
  return place;
}

Code Body::CastPlace(const clang::CastExpr& cast) {
  const Expr& operand = *cast.getSubExpr();
  switch (cast.getCastKind()) {
    case clang::CK_NoOp:
    case clang::CK_LValueBitCast:
      return Dereferenced(
          Reinterpret(AddressOf(Place(operand)), operand.getType(), cast.getType()));
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase:
      return ToBase(Place(operand), operand.getType(), cast);
    case clang::CK_BaseToDerived:
      Refuse("a cast from a base class to a derived one");
    default:
      Refuse(absl::StrCat("a cast of the kind ", cast.getCastKindName()));
  }
}

Code Body::Cast(const clang::CastExpr& cast) {
  const Expr& operand = *cast.getSubExpr();
  const QualType from = operand.getType();
  const QualType to = cast.getType();
  const auto* implicit = llvm::dyn_cast<clang::ImplicitCastExpr>(&cast);
  if (IsDouble(to) && (implicit == nullptr || implicit->isPartOfExplicitCast())) {
    site_.NeedDouble(Site::Double::kWritten);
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
      if (IsDouble(from) || llvm::isa<clang::IntegerLiteral>(operand)) {
        if (const auto value = Evaluated(context_, cast)) return Number(cast, *value);
      }
      return Convert(Value(operand), from, to);
    case clang::CK_PointerToBoolean:
      return Infix(Value(operand), "!=", {"0"});
    case clang::CK_NullToPointer:
      if (operand.HasSideEffects(context_)) break;
      return {.text = "0", .slots = Unknowns(to)};
    case clang::CK_ArrayToPointerDecay: {
      const Code array = Place(operand);
      if (!array.first_element.empty()) return {.text = array.first_element, .slots = array.slots};
      return {array.text, array.binds, array.slots};
    }
    case clang::CK_NoOp:
      if (!to->isPointerType() || llvm::isa<clang::ImplicitCastExpr>(cast) ||
          context_.hasSameUnqualifiedType(from, to)) {
        return Value(operand);
      }
      [[fallthrough]];
    case clang::CK_BitCast:
      if (!to->isPointerType() || !from->isPointerType()) break;
      return Reinterpret(Value(operand), from->getPointeeType(), to->getPointeeType());
    case clang::CK_DerivedToBase:
    case clang::CK_UncheckedDerivedToBase:
      return AddressOf(ToBase(Dereferenced(Value(operand)), from->getPointeeType(), cast));
    case clang::CK_BaseToDerived:
      Refuse("a cast from a base class to a derived one");
    case clang::CK_PointerToIntegral:
      if (!from->isPointerType()) break;
      return CastTo(types_.Scalar(to), CastTo("uintptr_t", Value(operand)));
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
