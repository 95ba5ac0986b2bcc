#include "kernels/reader/host/headers.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "kernels/reader/options.h"

namespace encke::kernels::host {
namespace {

// The lists in this file are patterns for MatchesPattern.
struct DeviceLibrary {
  const char* headers;
  const char* namespace_name;
  // Names that show that the library is used, even without its namespace.
  const char* symbols;
};

constexpr DeviceLibrary kDeviceLibraries[] = {
    {"cub/cub.cuh cub/block/* cub/warp/* cub/thread/* cub/iterator/* cub/util_* cub/config.cuh "
     "cub/version.cuh",
     "cub",
     "BlockReduce BlockScan BlockLoad BlockStore BlockRadixSort BlockExchange BlockHistogram "
     "WarpReduce WarpScan"},
    {"thrust/pair.h thrust/tuple.h thrust/functional.h", "thrust", ""},
    {"cuda/* nv/*", "cuda", "NV_IF_*"},
    {"mma.h", "nvcuda", "wmma"},
    {"cooperative_groups/*", "", "memcpy_async inclusive_scan exclusive_scan"},
    {"curand_kernel.h", "", "curand*"},
    {"cuComplex.h", "", "cuC* cuFloatComplex cuDoubleComplex make_cu*"},
    {"cufft.h", "", "cufft*"},
    {"cuda_fp4.h cuda_fp6.h cuda_fp8.h", "", "__nv_fp* __nv_cvt*"},
    {"cuda_pipeline*", "", "__pipeline_*"},
    {"cuda_awbarrier*", "", "__mbarrier_*"}};

constexpr char kRedundantHeaders[] =
    "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h device_functions.h "
    "device_atomic_functions.h math_functions.h vector_types.h vector_functions.h builtin_types.h "
    "driver_types.h driver_functions.h sm_*";

// The C++ library's headers count too. They are recognised by having no extension.
constexpr char kHostHeaders[] =
    "sys/* bits/* linux/* GL/* thrust/* cub/* nvtx3/* ctype.h errno.h fcntl.h getopt.h inttypes.h "
    "malloc.h memory.h mpi.h omp.h pthread.h signal.h stdarg.h stdbool.h strings.h time.h unistd.h "
    "cublas* cudnn* cusolver* cusparse* curand.h cufftXt.h nccl.h nvml.h nvToolsExt.h cutil* "
    "cuda_gl_interop.h cuda_profiler_api.h helper_cuda.h helper_functions.h helper_gl.h "
    "helper_image.h helper_string.h helper_timer.h";

// The names in prelude/library.cuh. CUDA or the user may also define those in the second list.
constexpr char kStandardNames[] =
    "numeric_limits is_* enable_if* conditional conditional_t integral_constant bool_constant "
    "true_type false_type remove_* add_const* add_pointer* make_signed* make_unsigned* decay "
    "decay_t void_t common_type* declval conjunction* disjunction* negation*";
constexpr char kStandardFunctions[] = "min max clamp swap plus multiplies";

bool IsUsed(const DeviceLibrary& library, const NameSet& words) {
  return words.contains(library.namespace_name) || AnyMatchesPattern(words, library.symbols);
}

const DeviceLibrary* LibraryOf(absl::string_view spelling) {
  const auto* found = std::ranges::find_if(kDeviceLibraries, [&](const DeviceLibrary& library) {
    return MatchesPattern(spelling, library.headers);
  });
  return found == std::end(kDeviceLibraries) ? nullptr : found;
}

}  // namespace

HeaderKind KindOfHeader(absl::string_view spelling) {
  if (MatchesPattern(spelling, kRedundantHeaders)) return HeaderKind::kRedundant;
  // NVRTC takes seconds to read CUB, so its headers stay only where they are used.
  if (HasStub(spelling) && !absl::StartsWith(spelling, "cub/")) return HeaderKind::kProvided;
  if (LibraryOf(spelling) != nullptr) return HeaderKind::kDeviceLibrary;
  return MatchesPattern(spelling, kHostHeaders) || spelling.find_first_of("./") == spelling.npos
             ? HeaderKind::kHostLibrary
             : HeaderKind::kUnknown;
}

bool UsesLibrary(absl::string_view spelling, const NameSet& words) {
  const DeviceLibrary* library = LibraryOf(spelling);
  return library != nullptr && IsUsed(*library, words);
}

bool UsesNamespace(absl::string_view name, const NameSet& words) {
  // Everything else that device code can use from std is in the global namespace too.
  if (name == "std") return AnyMatchesPattern(words, kStandardNames) || words.contains("swap");
  if (name == "cooperative_groups" || name == "cuda") return true;
  return std::ranges::any_of(kDeviceLibraries, [&](const DeviceLibrary& library) {
    return name == library.namespace_name && AnyMatchesPattern(words, library.symbols);
  });
}

bool UsesAnyLibrary(const NameSet& words) {
  return std::ranges::any_of(kDeviceLibraries,
                             [&](const DeviceLibrary& library) { return IsUsed(library, words); });
}

bool UsesStandardLibrary(const NameSet& words) {
  return std::ranges::any_of(words, [&](absl::string_view word) {
    if (absl::ConsumePrefix(&word, "std::")) {
      return MatchesPattern(word, kStandardNames) || MatchesPattern(word, kStandardFunctions);
    }
    return words.contains("namespace std") &&
           (MatchesPattern(word, kStandardNames) || word == "swap");
  });
}

}  // namespace encke::kernels::host
