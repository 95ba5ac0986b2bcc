// ExpressionPrinter: calls of printf.
#include "kernels/port/to_opencl/expression_printer.h"

namespace encke::kernels::to_opencl {
namespace {

struct Conversion {
  // From the percent sign to the precision.
  llvm::StringRef head;
  llvm::StringRef length;
  char letter;
};

// Moves the text before the next conversion from `format` to `ported`, and consumes the conversion.
std::optional<Conversion> NextConversion(llvm::StringRef& format, std::string& ported) {
  while (!format.empty()) {
    const size_t plain = format.starts_with("%%") ? 2 : std::min(format.find('%'), format.size());
    if (plain == 0) break;
    ported += format.take_front(plain).str();
    format = format.drop_front(plain);
  }
  if (format.empty()) return std::nullopt;
  Conversion conversion{format.take_front(format.find_first_not_of("-+ #0123456789.", 1))};
  format = format.drop_front(conversion.head.size());
  conversion.length = format.take_front(format.find_first_not_of("hlzjt"));
  format = format.drop_front(conversion.length.size());
  conversion.letter = format.empty() ? ' ' : format.front();
  format = format.substr(1);
  return conversion;
}

// Whether printing an argument of this type is defined.
bool Matches(const clang::ASTContext& context, const Conversion& conversion, QualType type) {
  if (llvm::StringRef("fFeEgGaA").contains(conversion.letter)) return type->isRealFloatingType();
  const bool wide = !conversion.length.empty() && conversion.length[0] != 'h';
  return llvm::StringRef("diouxXc").contains(conversion.letter) &&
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
  for (; const std::optional<Conversion> conversion = NextConversion(format, ported); ++next) {
    const std::string written = absl::StrCat(conversion->head.str(), conversion->length.str(),
                                             std::string(1, conversion->letter));
    if (next == call.getNumArgs())
      Refuse(absl::StrCat("the format ", written, " with no argument"));
    const QualType type = call.getArg(next)->getType();
    if (conversion->letter == 's' && literal(next) == nullptr) {
      Refuse("the format %s with anything but a string literal");
    }
    if (conversion->letter != 's' && !Matches(context_, *conversion, type)) {
      Refuse(
          absl::StrCat("the format ", written, " with an argument of type ", type.getAsString()));
    }
    // OpenCL's only length modifier for 64 bits is "l". A float needs none.
    std::string length;
    if (type->isIntegralOrEnumerationType()) {
      const bool wide = !conversion->length.empty() && conversion->length[0] != 'h';
      length = wide ? "l" : conversion->length.str();
      casts[call.getArg(next)] = wide ? "long" : "int";
    } else if (IsDouble(call.getArg(next)->IgnoreParenImpCasts()->getType())) {
      // Without this modifier, PoCL rounds a double to a float.
      length = "l";
    }
    absl::StrAppend(&ported, conversion->head.str(), length, std::string(1, conversion->letter));
  }
  Steps steps;
  std::vector<Code> arguments =
      Operands({call.arg_begin() + 1, call.arg_begin() + next}, steps, [&](const Expr& argument) {
        const Code value = RValue(argument);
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
