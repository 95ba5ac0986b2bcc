#include "kernels/plain_dtypes.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace encke::kernels {

std::optional<PlainDtype> PlainDtype::Parse(absl::string_view text) {
  uint32_t bytes = 0;
  if (text.size() < 3 || !absl::StrContains("<>|=", text[0]) ||
      !absl::StrContains("biufcSV", text[1]) || !absl::SimpleAtoi(text.substr(2), &bytes) ||
      bytes == 0) {
    return std::nullopt;
  }
  return PlainDtype{text[0], text[1], bytes};
}

uint64_t PlainDtype::unit_bytes() const {
  if (kind == 'S' || is_raw()) return 1;
  return kind == 'c' && bytes > 1 ? bytes / 2 : bytes;
}

bool PlainDtype::Fits(const ScalarType& wanted) const {
  if (is_raw()) return true;
  if (wanted.kind() == 'V') {
    if (kind == 'f') return bytes == 1 && absl::EndsWith(wanted.name, "e5m2");
    return (kind == 'V' || kind == 'u') && bytes == wanted.bytes();
  }
  // OpenCL has no such floats either, so its kernels take their bits as integers.
  if (kind == 'V') return wanted.kind() != 'f' && wanted.bytes() <= bytes;
  if (kind == 'c') return wanted.kind() == 'f' && bytes == 2 * wanted.bytes();
  if (kind == 'S' || kind == 'b') return wanted.bytes() == 1;
  return kind == wanted.kind() && bytes == wanted.bytes();
}

std::string PlainDtype::Name() const {
  if (const ScalarType* known = FindScalar(kind, bytes)) return known->name;
  if (kind == 'c' || kind == 'f') return absl::StrCat(kind == 'c' ? "complex" : "float", 8 * bytes);
  if (kind == 'V' && !is_raw()) return bytes == 2 ? "bfloat16 (V2)" : "an 8-bit float (<V1)";
  return absl::StrCat(std::string{order, kind}, bytes);
}

std::string HowToGive(const ScalarType& type) {
  if (type.kind() != 'V') return "";
  return absl::StrCat("give its bits as uint", 8 * type.bytes(), ", an array from ml_dtypes, ",
                      type.bytes() == 2 ? "encke.to_bfloat16(values) in Python, " : "",
                      "or raw bytes");
}

}  // namespace encke::kernels
