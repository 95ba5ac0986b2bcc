#include "kernels/port/to_cuda/numeric_type.h"

#include "absl/strings/str_cat.h"

namespace encke::kernels::to_cuda {

std::string NumericType::LaneName() const {
  if (real()) return bits == 32 ? "float" : "double";
  const char* width = bits == 8 ? "char" : bits == 16 ? "short" : bits == 32 ? "int" : "long";
  return absl::StrCat(kind == kUnsigned ? "u" : "", width);
}

std::string NumericType::Name() const {
  std::string name = vector() ? absl::StrCat(LaneName(), lanes) : LaneName();
  // CUDA's char follows the host's, which is unsigned on Arm.
  if (name == "char") name = "signed char";
  return pointer ? name + "*" : name;
}

uint64_t NumericType::Largest() const {
  return ~uint64_t{0} >> (64 - bits + (kind == kSigned ? 1 : 0));
}

std::string NumericType::Minimum() const {
  if (real()) return "-" + Maximum();
  return kind == kUnsigned ? "0" : absl::StrCat("(-", Maximum(), " - 1)");
}

std::string NumericType::Maximum() const {
  if (real()) return bits == 32 ? "0x1.fffffep127f" : "0x1.fffffffffffffp1023";
  return absl::StrCat(Largest(), kind == kUnsigned && bits >= 32 ? "U" : "", bits == 64 ? "L" : "");
}

}  // namespace encke::kernels::to_cuda
