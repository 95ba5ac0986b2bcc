// Parses the conversion specifiers of a printf format, in OpenCL C or in CUDA.
#pragma once

#include <optional>
#include <string>

#include "llvm/ADT/StringRef.h"

namespace encke::kernels {

struct PrintfSpecifier {
  // The whole specifier, from the percent sign on.
  std::string written;
  // Flags, width and precision.
  std::string style;
  // The number after OpenCL's v. Empty for a scalar.
  std::string lanes;
  std::string length;
  // A blank if the format ends too early.
  char letter;
};

// Moves the text before the next specifier from `format` to `text`, and consumes the specifier.
inline std::optional<PrintfSpecifier> NextSpecifier(llvm::StringRef& format, std::string& text,
                                                    bool is_opencl) {
  const auto take = [&](size_t count) {
    const llvm::StringRef taken = format.take_front(count);
    format = format.substr(count);
    return taken.str();
  };
  while (!format.empty() && (format[0] != '%' || format.starts_with("%%"))) {
    text += take(format[0] == '%' ? 2 : format.find('%'));
  }
  const llvm::StringRef start = format;
  if (!format.consume_front("%")) return std::nullopt;
  PrintfSpecifier specifier{.style = take(format.find_first_not_of("-+ #.0123456789"))};
  if (is_opencl && format.consume_front("v"))
    specifier.lanes = take(format.find_first_not_of("0123456789"));
  specifier.length = take(format.find_first_not_of(is_opencl ? "hl" : "hlzjt"));
  specifier.letter = format.empty() ? ' ' : take(1)[0];
  specifier.written = start.drop_back(format.size()).str();
  return specifier;
}

}  // namespace encke::kernels
