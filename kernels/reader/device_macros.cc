#include "kernels/reader/device_macros.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace encke::kernels {
namespace {

constexpr char kDeviceMacros[] = "_* cl_* CL_* FP_FAST_* POCL_* INTELFPGA_* CUDA*";
constexpr char kSameEverywhere[] =
    "__cplusplus __CUDACC__ __CUDACC_RTC__ __HIPCC__ _MSC_VER _WIN32";
// Either devices agree on these, or a kernel that relies on one needs the matching capability.
constexpr char kUnpinnedMacros[] =
    "CL_VERSION_* __ENDIAN_LITTLE__* __FAST_RELAXED_MATH__* __FILE__* __IMAGE_SUPPORT__* __LINE__* "
    "__OPENCL_* __has_* cl_khr_fp64*";

bool IsDeviceMacro(const std::string& name, const ScanResult& names) {
  return !names.defined.contains(name) && !MatchesPattern(name, kSameEverywhere) &&
         MatchesPattern(name, kDeviceMacros);
}

}  // namespace

// The test may be indirect, as with #define NEW (__CUDA_ARCH__ >= 900).
bool TestsDevice(const ScanResult& names) {
  return AnyMatchesPattern(names.in_macro_bodies, "__CUDA_ARCH* __OPENCL_* __CUDACC_VER*") ||
         std::ranges::any_of(names.tested,
                             [&](const std::string& name) { return IsDeviceMacro(name, names); });
}

std::string PinDeviceMacros(const v1::KernelSource& source, const ScanResult& names,
                            AssumedDevice device) {
  const bool plain = device == AssumedDevice::kPlainDevice;
  const std::string options = absl::StrJoin(source.build_options(), " ");
  std::string text;
  for (const std::string& name : names.tested) {
    if (!IsDeviceMacro(name, names) || MatchesPattern(name, kUnpinnedMacros) ||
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
