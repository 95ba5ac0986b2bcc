#include "kernels/reader/device_macros.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels {
namespace {

// Compilers define macros that start like these, each in its own way.
constexpr char kDeviceMacros[] = "_* cl_* CL_* FP_FAST_* POCL_* INTELFPGA_* CUDA*";
constexpr char kSameEverywhere[] =
    "__cplusplus __CUDACC__ __CUDACC_RTC__ __HIPCC__ _MSC_VER _WIN32";
// Devices agree on these, or else a kernel that relies on one needs the capability.
constexpr char kUnpinnedMacros[] =
    "CL_VERSION_* __ENDIAN_LITTLE__* __FAST_RELAXED_MATH__* __FILE__* __IMAGE_SUPPORT__* __LINE__* "
    "__OPENCL_* __has_* cl_khr_fp64*";

bool IsDeviceMacro(const std::string& name, const Scan& names) {
  return !names.defined.contains(name) && !FitsPattern(name, kSameEverywhere) &&
         FitsPattern(name, kDeviceMacros);
}

}  // namespace

// Also through one of the user's macros, as in #define NEW (__CUDA_ARCH__ >= 900).
bool TestsDevice(const Scan& names) {
  return AnyFitsPattern(names.substituted, "__CUDA_ARCH* __OPENCL_* __CUDACC_VER*") ||
         std::ranges::any_of(names.tested,
                             [&](const std::string& name) { return IsDeviceMacro(name, names); });
}

std::string PinDeviceMacros(const v1::KernelSource& source, const Scan& names, Assumed device) {
  const bool plain = device == Assumed::kPlainDevice;
  const std::string options = absl::StrJoin(source.build_options(), " ");
  std::string text;
  for (const std::string& name : names.tested) {
    if (!IsDeviceMacro(name, names) || FitsPattern(name, kUnpinnedMacros) ||
        absl::StrContains(options, name)) {
      continue;
    }
    absl::StrAppend(&text, "#undef ", name, "\n", plain ? "" : "#define " + name + " 1\n");
  }
  const auto pin_version = [&](const char* name) {
    absl::StrAppend(&text, "#undef ", name, "\n#define ", name, plain ? " 120\n" : " 300\n");
  };
  pin_version("__OPENCL_VERSION__");
  if (!absl::StrContains(options, "-cl-std=")) pin_version("__OPENCL_C_VERSION__");
  return text;
}

}  // namespace encke::kernels
