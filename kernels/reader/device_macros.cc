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

// These follow from the build options, the place in the source, or a 64-bit little-endian device.
constexpr char kSameOnVirtualDevice[] =
    "CL_VERSION_* __BYTE_ORDER__ __CHAR_BIT__ __COUNTER__ __DATE__ __DBL_* __ENDIAN_LITTLE__ "
    "__FAST_RELAXED_MATH__ __FILE__ __FINITE_MATH_ONLY__ __FLT_* __INT* __LINE__ __LONG_* __LP64__ "
    "__OPENCL_C_VERSION__ __ORDER_* __SIZEOF_* __STDC* __TIME__ __VA_* __cplusplus __has_* __is_* "
    "__kernel_exec";

std::string Pin(absl::string_view name, absl::string_view value) {
  if (value.empty()) return absl::StrCat("#undef ", name, "\n");
  return absl::StrCat("#undef ", name, "\n#define ", name, " ", value, "\n");
}

bool IsDeviceMacro(const std::string& name, const ScanResult& names) {
  return !names.defined.contains(name) && !MatchesPattern(name, kSameEverywhere) &&
         MatchesPattern(name, kDeviceMacros);
}

}  // namespace

// The test may be indirect, as with #define NEW (__CUDA_ARCH__ >= 900).
bool TestsDevice(const ScanResult& names) {
  if (names.defined.contains(kVirtualDeviceMacro)) {
    return AnyMatchesPattern(names.tested, "__has_* __is_*");
  }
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
    text += Pin(name, plain ? "" : "1");
  }
  const char* version = plain ? "120" : "300";
  text += Pin("__OPENCL_VERSION__", version);
  if (!absl::StrContains(options, "-cl-std=")) text += Pin("__OPENCL_C_VERSION__", version);
  return text;
}

std::string PinVirtualDevice(const v1::KernelSource& source, const ScanResult& names) {
  NameSet macros;
  for (const std::string& name : names.tested) {
    if (MatchesPattern(name, kDeviceMacros)) macros.insert(name);
  }
  // A condition may test these by way of another macro.
  for (const std::string& name : names.in_macro_bodies) {
    if (MatchesPattern(name, "cl_amd_* cl_intel_* cl_khr_* cl_nv_* __opencl_c_* __AMD* __NV*")) {
      macros.insert(name);
    }
  }
  std::string text;
  for (const std::string& name : macros) {
    if (MatchesPattern(name, kSameOnVirtualDevice)) continue;
    text += Pin(name, std::ranges::count(source.device().extensions(), name) > 0 ? "1" : "");
  }
  text += Pin("__IMAGE_SUPPORT__", source.device().images() ? "1" : "");
  text += Pin("__OPENCL_VERSION__", "120");
  if (!absl::StrContains(absl::StrJoin(source.build_options(), " "), "-cl-std=")) {
    text += Pin("__OPENCL_C_VERSION__", "120");
  }
  return text + Pin(kVirtualDeviceMacro, "1");
}

}  // namespace encke::kernels
