#include "kernels/port/to_cuda/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernels/port/to_cuda/formulas.h"
#include "kernels/port/to_cuda/support.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::to_cuda {
namespace {

// C++'s keywords, the names that a port relies on, and macros that CUDA's compilers define.
constexpr char kReservedWords[] =
    "alignas alignof and and_eq asm bitand bitor catch char8_t char16_t char32_t class co_await"
    " co_return co_yield compl concept const_cast consteval constexpr constinit decltype delete"
    " dynamic_cast explicit export friend mutable namespace new noexcept not not_eq nullptr"
    " operator or or_eq protected public reinterpret_cast requires static_assert static_cast"
    " template this thread_local throw try typeid typename typeof using virtual wchar_t xor xor_eq"
    " blockDim blockIdx gridDim threadIdx warpSize cl ported main size_t"
    " EOF NULL assert errno linux offsetof stderr stdin stdout unix va_arg va_end va_start";

// CUDA's functions with C linkage that OpenCL lacks, listed without the f suffix.
constexpr char kCudaFunctions[] =
    "abs clock clock64 cyl_bessel_i0 cyl_bessel_i1 erfcinv erfcx erfinv fdivide free j0 j1 jn labs"
    " llabs llmax llmin llrint llround lrint lround malloc memcpy memset nan nearbyint norm norm3d"
    " norm4d normcdf normcdfinv rcbrt remquo rhypot rnorm rnorm3d rnorm4d saturate scalbln scalbn"
    " sincospi ullmax ullmin umax umin vprintf y0 y1 yn";

bool IsUsable(const std::string& name) {
  if (name.empty() || !std::ranges::all_of(name, IsWordCharacter)) return false;
  if (name[0] == '_' && (name[1] == '_' || absl::ascii_isupper(name[1]))) return false;
  return !MatchesPattern(name, kReservedWords) && !IsTypeName(name) &&
         !name.starts_with("encke_") && !absl::StartsWithIgnoreCase(name, "cuda") &&
         !name.starts_with("CU_");
}

bool IsCudaFunction(absl::string_view name) {
  const NumericType real{NumericType::kReal};
  return MatchesPattern(name, kCudaFunctions) ||
         FormulaOf(std::string(name), real, real).has_value();
}

std::string WrittenName(const clang::NamedDecl& declaration) {
  const auto* tag = llvm::dyn_cast<clang::TagDecl>(&declaration);
  if (tag != nullptr && tag->getTypedefNameForAnonDecl() != nullptr) {
    return tag->getTypedefNameForAnonDecl()->getName().str();
  }
  return declaration.getName().str();
}

}  // namespace

const std::string& Names::Entry(const clang::NamedDecl& kernel) {
  const std::string name = WrittenName(kernel);
  if (IsCudaFunction(name) || IsCudaFunction(absl::StripSuffix(name, "f"))) Rename(kernel);
  return Global(kernel);
}

const std::string& Names::Global(const clang::NamedDecl& declaration) {
  std::string& name = assigned_[declaration.getCanonicalDecl()];
  if (!name.empty()) return name;
  name = WrittenName(declaration);
  if (!IsUsable(name) || locals_.contains(name) || !globals_.insert(name).second) {
    name = Unique(name);
  }
  return name;
}

const std::string& Names::Local(const clang::NamedDecl& declaration) {
  std::string& name = assigned_[declaration.getCanonicalDecl()];
  if (!name.empty()) return name;
  name = WrittenName(declaration);
  if (!IsUsable(name) || globals_.contains(name)) name = Unique(name);
  locals_.insert(name);
  return name;
}

void Names::Rename(const clang::NamedDecl& declaration) {
  assigned_[declaration.getCanonicalDecl()] = Unique(WrittenName(declaration));
}

std::string Names::Unique(const std::string& wanted) {
  std::string stem = wanted;
  std::erase_if(stem, [](char c) { return !IsWordCharacter(c); });
  stem.erase(0, stem.find_first_not_of("_0123456789"));
  if (stem.empty()) stem = "unnamed";
  std::string name = IsUsable(stem) ? stem : stem + "_";
  for (int number = 2; identifiers_.find(name) != identifiers_.end() || globals_.contains(name);
       ++number) {
    name = absl::StrCat(stem, "_", number);
  }
  globals_.insert(name);
  return name;
}

}  // namespace encke::kernels::to_cuda
