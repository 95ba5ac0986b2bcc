// NumPy's unstructured dtypes, and the kernel scalar types that each one fits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "kernels/scalars.h"

namespace encke::kernels {

// A parsed dtype string, such as <f4.
struct PlainDtype {
  static std::optional<PlainDtype> Parse(absl::string_view text);

  // NumPy has no bfloat16 or 8-bit floats. Packages that add them describe them as V2 and <V1, so
  // those two are not raw bytes.
  bool is_raw() const { return kind == 'V' && bytes != 2 && (bytes != 1 || order != '<'); }
  // The size of one number. A complex number is two, and text and raw bytes may be cut anywhere.
  uint64_t unit_bytes() const;
  bool Fits(const ScalarType& wanted) const;
  // The name to use in messages, such as float32.
  std::string Name() const;

  char order = 0;
  char kind = 0;
  uint64_t bytes = 0;
};

// Advice on how to pass a type that NumPy lacks. Empty for any other type.
std::string HowToGive(const ScalarType& type);

}  // namespace encke::kernels
