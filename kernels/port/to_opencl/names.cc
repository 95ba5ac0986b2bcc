#include "kernels/port/to_opencl/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace encke::kernels::to_opencl {
namespace {

constexpr absl::string_view kReservedWords =
    "global local constant private generic kernel read_only write_only read_write uniform pipe "
    "restrict typeof complex imaginary vec_step main size_t ptrdiff_t intptr_t uintptr_t event_t "
    "sampler_t queue_t ndrange_t clk_event_t reserve_id_t memory_order memory_scope NULL NAN "
    "INFINITY MAXFLOAT HUGE_VAL HUGE_VALF INTTYPE "
    "acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos "
    "cosh cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot "
    "ilogb ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter "
    "pow pown powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh "
    "tanpi tgamma trunc abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min "
    "mul_hi rotate sub_sat upsample popcount mad24 mul24 degrees mix radians step smoothstep sign "
    "cross dot distance length normalize fast_distance fast_length fast_normalize isequal "
    "isnotequal isgreater isgreaterequal isless islessequal islessgreater isfinite isinf isnan "
    "isnormal isordered isunordered signbit any all bitselect select barrier mem_fence "
    "read_mem_fence write_mem_fence wait_group_events prefetch shuffle shuffle2 printf to_global "
    "to_local to_private memcpy memmove memset half_cos half_divide half_exp half_exp2 half_exp10 "
    "half_log half_log2 half_log10 half_powr half_recip half_rsqrt half_sin half_sqrt half_tan";

// Each is also reserved with a number after it.
constexpr absl::string_view kReservedTypes =
    "bool char uchar short ushort int uint long ulong float double half quad ulonglong";

constexpr absl::string_view kReservedPrefixes =
    "get_global_ get_local_ get_group_ get_num_ get_work_ get_image_ get_enqueued_ get_sub_ "
    "get_max_ get_fence convert_ as_ vload vstore atomic_ atom_ native_ async_work_ read_image "
    "write_image work_group_ sub_group_ image1d image2d image3d cl_ CL_ CLK_ FLT_ DBL_ HALF_ M_ "
    "FP_ ENCKE_ encke_ "
    "CHAR_ SCHAR_ UCHAR_ SHRT_ USHRT_ INT_ UINT_ LONG_ ULONG_ POCL_ LLVM_ CLANG_ IMG_";

std::set<absl::string_view> WordsOf(absl::string_view text) { return absl::StrSplit(text, ' '); }

bool IsReserved(absl::string_view name) {
  static const auto kWords = WordsOf(kReservedWords);
  static const auto kTypes = WordsOf(kReservedTypes);
  static const auto kPrefixes = WordsOf(kReservedPrefixes);
  return kWords.contains(name) ||
         kTypes.contains(name.substr(0, name.find_last_not_of("0123456789") + 1)) ||
         std::ranges::any_of(
             kPrefixes, [&](absl::string_view prefix) { return absl::StartsWith(name, prefix); });
}

template <typename IsTaken>
std::string FirstFree(const std::string& wanted, const IsTaken& is_taken) {
  std::string name = wanted;
  for (int number = 2; is_taken(name); ++number) name = absl::StrCat(wanted, "_", number);
  return name;
}

}  // namespace

std::string SafeName(absl::string_view name) {
  std::string plain;
  // Names with leading underscores belong to the device's compiler.
  for (const char letter : name.substr(std::min(name.size(), name.find_first_not_of('_')))) {
    plain += absl::ascii_isalnum(letter) ? letter : '_';
  }
  if (plain.empty()) return "unnamed";
  if (absl::ascii_isdigit(plain[0]) || plain[0] == '_') plain.insert(0, "v");
  return plain != name || IsReserved(plain) ? plain + "_" : plain;
}

std::string Names::Global(const std::string& wanted) {
  const auto is_taken = [&](const std::string& name) {
    return global_.contains(name) || local_.contains(name);
  };
  return *global_.insert(FirstFree(wanted, is_taken)).first;
}

std::string Scopes::Local(const std::string& wanted) {
  std::string name = FirstFree(wanted, [&](const std::string& candidate) {
    return names_.global_.contains(candidate) ||
           std::ranges::any_of(open_, [&](const auto& scope) { return scope.contains(candidate); });
  });
  for (auto* taken : {&open_.back(), &all_, &names_.local_}) taken->insert(name);
  return name;
}

std::string Scopes::Hoisted(const std::string& wanted) {
  std::string name = FirstFree(wanted, [&](const std::string& candidate) {
    return names_.global_.contains(candidate) || all_.contains(candidate);
  });
  for (auto* taken : {&open_.front(), &all_, &names_.local_}) taken->insert(name);
  return name;
}

}  // namespace encke::kernels::to_opencl
