// ExpressionPrinter: calls of printf.
#include "kernels/port/common/printf_specifier.h"
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

// Whether printing an argument of this type is defined.
bool Matches(const clang::ASTContext& context, const PrintfSpecifier& specifier, QualType type) {
  if (llvm::StringRef("fFeEgGaA").contains(specifier.letter)) return type->isRealFloatingType();
  const bool wide = !specifier.length.empty() && specifier.length[0] != 'h';
  return llvm::StringRef("diouxXc").contains(specifier.letter) &&
         type->isIntegralOrEnumerationType() && (context.getTypeSize(type) == 64 || !wide);
}

}  // namespace

Code ExpressionPrinter::Printf(const clang::CallExpr& call) {
  const auto literal = [&](unsigned index) {
    const auto* text = dyn_cast<clang::StringLiteral>(call.getArg(index)->IgnoreParenImpCasts());
    return text != nullptr && text->getCharByteWidth() == 1 ? text : nullptr;
  };
  if (call.getNumArgs() == 0 || literal(0) == nullptr) Refuse("a format that is not a literal");
  llvm::StringRef format = literal(0)->getString().split('\0').first;
  std::string ported;
  std::map<const Expr*, std::string> casts;
  unsigned next = 1;
  for (; const auto specifier = NextSpecifier(format, ported, /*is_opencl=*/false); ++next) {
    const std::string written =
        absl::StrCat("%", specifier->style, specifier->length, std::string(1, specifier->letter));
    if (next == call.getNumArgs())
      Refuse(absl::StrCat("the format ", written, " with no argument"));
    const QualType type = call.getArg(next)->getType();
    if (specifier->letter == 's' && literal(next) == nullptr) {
      Refuse("the format %s with anything but a string literal");
    }
    if (specifier->letter != 's' && !Matches(context_, *specifier, type)) {
      Refuse(
          absl::StrCat("the format ", written, " with an argument of type ", type.getAsString()));
    }
    // OpenCL's only length modifier for 64 bits is "l". A float needs none.
    std::string length;
    if (type->isIntegralOrEnumerationType()) {
      const bool wide = !specifier->length.empty() && specifier->length[0] != 'h';
      length = wide ? "l" : specifier->length;
      casts[call.getArg(next)] = wide ? "long" : "int";
    } else if (IsDouble(call.getArg(next)->IgnoreParenImpCasts()->getType())) {
      // Without this modifier, PoCL rounds a double to a float.
      length = "l";
    }
    absl::StrAppend(&ported, "%", specifier->style, length, std::string(1, specifier->letter));
  }
  Steps steps;
  std::vector<Code> arguments =
      Operands({call.arg_begin() + 1, call.arg_begin() + next}, steps, [&](const Expr& argument) {
        // The C library's printf takes a float as a double, which a device may lack.
        const Code value = IsDouble(argument.getType()) ? Unconverted(argument) : RValue(argument);
        const bool casts_it =
            casts.contains(&argument) && casts[&argument] != types_.Scalar(argument.getType());
        return casts_it ? CastOf(casts[&argument], value) : value;
      });
  for (; next < call.getNumArgs(); ++next) {
    if (call.getArg(next)->HasSideEffects(context_)) Refuse("an argument that printf does not use");
  }
  arguments.insert(arguments.begin(), {Quoted(ported)});
  return Sequence(steps, CallOf("printf", arguments));
}

}  // namespace encke::kernels::to_opencl
