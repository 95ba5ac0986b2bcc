#include "kernels/port/to_opencl/builtins.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "kernels/reader/scan.h"

namespace encke::kernels::to_opencl {
namespace {

struct Mapping {
  const char* names;
  // If null, OpenCL's function has the same name.
  const char* text;
  TypeKind kind = TypeKind::kAny;
};

// Each name also matches with an f suffix. @F ends a literal of type @T, and @K an M_ constant.
constexpr Mapping kMaths[] = {
    {"acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc exp exp10 "
     "exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ldexp lgamma log log10 log1p log2 "
     "logb modf nextafter pow remainder rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc",
     nullptr},
    {"nearbyint", "rint"},
    {"scalbn", "ldexp"},
    {"rcbrt", "(1 / cbrt($0))"},
    {"rhypot", "(1 / hypot($0, $1))"},
    {"norm3d", "hypot(hypot($0, $1), $2)"},
    {"norm4d", "hypot(hypot($0, $1), hypot($2, $3))"},
    {"rnorm3d", "(1 / hypot(hypot($0, $1), $2))"},
    {"rnorm4d", "(1 / hypot(hypot($0, $1), hypot($2, $3)))"},
    {"isnan", "(isnan($0) != 0)"},
    {"isinf", "(isinf($0) != 0)"},
    {"isfinite", "(isfinite($0) != 0)"},
    {"signbit", "(signbit($0) != 0)"},
    {"ilogb", "{ return a == 0 || isnan(a) ? INT_MIN : isinf(a) ? INT_MAX : ilogb(a); }"},
    {"lrint llrint", "{ return isnan(a) ? LONG_MIN : convert_long_sat(rint(a)); }"},
    {"lround llround", "{ return isnan(a) ? LONG_MIN : convert_long_sat(round(a)); }"},
    {"sincos __sincos", "{\n  *b = sin(a);\n  *c = cos(a);\n}"},
    {"sincospi", "{\n  *b = sinpi(a);\n  *c = cospi(a);\n}"},
    {"normcdf", R"({
  // Far out in the tail, the rounding of the argument would cost many digits.
  const @T t = -a * M_SQRT1_2@K;
  const @T lost = fma(-a, M_SQRT1_2@K, -t) - a * @L;
  const @T slope = M_2_SQRTPI@K * exp(-t * t);
  return 0.5@F * (slope > 0 ? erfc(t) - slope * lost : erfc(t));
})"},
    // OpenCL's native_ forms promise no accuracy at all. The full ones are within CUDA's bounds.
    {"__cos", "cos"},
    {"__sin", "sin"},
    {"__tan", "tan"},
    {"__tanh", "tanh"},
    {"__exp", "exp"},
    {"__exp10", "exp10"},
    {"__log", "log"},
    {"__log2", "log2"},
    {"__log10", "log10"},
    {"__pow", "{ return exp2(b * log2(a)); }"},
    {"fdivide __fdivide", "($0 / $1)"},
    {"__saturate", "fmin(fmax($0, 0.0f), 1.0f)"}};

constexpr Mapping kIntrinsics[] = {
    {"min umin llmin ullmin", "min", TypeKind::kInteger},
    {"max umax llmax ullmax", "max", TypeKind::kInteger},
    {"abs labs llabs", "((@T)abs($0))", TypeKind::kInteger},
    {"min", "fmin", TypeKind::kReal},
    {"max", "fmax", TypeKind::kReal},
    {"abs", "fabs", TypeKind::kReal},
    {"__fadd_rn __dadd_rn", "{\n#pragma OPENCL FP_CONTRACT OFF\n  return a + b;\n}"},
    {"__fsub_rn __dsub_rn", "{\n#pragma OPENCL FP_CONTRACT OFF\n  return a - b;\n}"},
    {"__fmul_rn __dmul_rn", "{\n#pragma OPENCL FP_CONTRACT OFF\n  return a * b;\n}"},
    {"__fdiv_rn __ddiv_rn", "($0 / $1)"},
    {"__frcp_rn __drcp_rn", "(1 / $0)"},
    {"__fsqrt_rn __dsqrt_rn", "sqrt"},
    {"__frsqrt_rn", "rsqrt"},
    {"__fmaf_rn __fma_rn", "fma"},
    {"__float_as_int", "as_int"},
    {"__float_as_uint", "as_uint"},
    {"__int_as_float __uint_as_float", "as_float"},
    {"__double_as_longlong", "as_long"},
    {"__longlong_as_double", "as_double"},
    {"__double2hiint", "((int)(as_long($0) >> 32))"},
    {"__double2loint", "((int)as_long($0))"},
    {"__hiloint2double", "as_double(upsample($0, (uint)$1))"},
    {"__clz __clzll", "((int)clz($0))"},
    {"__popc __popcll", "((int)popcount($0))"},
    {"__ffs __ffsll", "{ return a == 0 ? 0 : popcount((@U)a ^ ((@U)a - 1)); }"},
    {"__brev __brevll", R"({
  @T mask = ~(@T)0;
  for (uint width = 4 * sizeof(a); width > 0; width /= 2) {
    mask ^= mask << width;
    a = (a >> width & mask) | (a & mask) << width;
  }
  return a;
})"},
    {"__byte_perm", R"({
  const ulong bytes = upsample(b, a);
  uint result = 0;
  for (int i = 0; i < 4; ++i) result |= (uint)(bytes >> 8 * (c >> 4 * i & 7) & 255) << 8 * i;
  return result;
})"},
    {"__funnelshift_l", "{ return upsample(b, a) << (c & 31) >> 32; }"},
    {"__funnelshift_r", "{ return upsample(b, a) >> (c & 31); }"},
    // OpenCL's mul24 is undefined for wider operands, where CUDA's ignores the high bits.
    {"__mul24", "{ return (uint)((int)((uint)a << 8) >> 8) * (uint)((int)((uint)b << 8) >> 8); }"},
    {"__umul24", "{ return (a & 0xffffff) * (b & 0xffffff); }"},
    {"__mulhi __umulhi __mul64hi __umul64hi", "mul_hi"},
    {"__sad __usad", "{ return (a > b ? (uint)a - (uint)b : (uint)b - (uint)a) + c; }"},
    {"__hadd __uhadd", "hadd", TypeKind::kInteger},
    {"__rhadd __urhadd", "rhadd", TypeKind::kInteger},
    {"__dp4a", R"({
  uint sum = c;
  for (int i = 0; i < 32; i += 8) sum += ((@T)((uint)a << i) >> 24) * ((@T)((uint)b << i) >> 24);
  return sum;
})",
     TypeKind::kInteger},
    {"__ldg __ldca __ldcg __ldcs __ldlu", "(*$0)"},
    {"__stcg __stcs __stwb __stwt", "(*$0 = $1)"},
    {"__syncthreads", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"},
    {"__threadfence_block", "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"},
    {"memset", "{\n  for (ulong i = 0; i < c; ++i) ((@Suchar*)a)[i] = b;\n}"},
    {"memcpy", "{\n  for (ulong i = 0; i < c; ++i) ((@Suchar*)a)[i] = ((@Zconst uchar*)b)[i];\n}"},
    {"nan nanf", "((@R)NAN)"},
    {"__encke_from_half", "{ return vload_half(0, (const half*)&a); }"},
    {"__encke_to_half_rn", "@H_rte@I"},
    {"__encke_to_half_rz", "@H_rtz@I"},
    {"__encke_to_half_ru", "@H_rtp@I"},
    {"__encke_to_half_rd", "@H_rtn@I"}};

// Each name also matches with a _block or _system suffix. @A is OpenCL's prefix, atomic_ or atom_.
constexpr Mapping kAtomics[] = {
    {"atomicAdd", "@Aadd", TypeKind::kInteger},
    {"atomicSub", "@Asub", TypeKind::kInteger},
    {"atomicExch", "@Axchg", TypeKind::kInteger},
    {"atomicMin", "@Amin", TypeKind::kInteger},
    {"atomicMax", "@Amax", TypeKind::kInteger},
    {"atomicAnd", "@Aand", TypeKind::kInteger},
    {"atomicOr", "@Aor", TypeKind::kInteger},
    {"atomicXor", "@Axor", TypeKind::kInteger},
    {"atomicCAS", "@Acmpxchg", TypeKind::kInteger},
    {"atomicExch", "{ return as_@T(@Axchg((@Svolatile @U*)a, as_@U(b))); }", TypeKind::kReal},
    {"atomicAdd", "@Cas_@U(as_@T(old) + b)@D", TypeKind::kReal},
    {"atomicInc", "@Cold >= b ? 0 : old + 1@D", TypeKind::kInteger},
    {"atomicDec", "@Cold == 0 || old > b ? b : old - 1@D", TypeKind::kInteger}};

// Text that several patterns share. The compare-and-swap loop starts from a guess of 0, since a
// plain read would be a data race.
const std::vector<std::pair<absl::string_view, absl::string_view>> kFragments = {
    {"@C",
     "{\n  @U old, seen = 0;\n  do {\n    old = seen;\n"
     "    seen = @Acmpxchg((@Svolatile @U*)a, old, "},
    {"@D", ");\n  } while (seen != old);\n  return as_@T(old);\n}"},
    {"@H", "{\n  ushort bits;\n  vstore_half"},
    {"@I", "(a, 0, (half*)&bits);\n  return isnan(a) ? 0x7fff : bits;\n}"}};

template <size_t kCount>
std::optional<std::string> Search(const Mapping (&mappings)[kCount], absl::string_view name,
                                  TypeKind kind) {
  for (const Mapping& pattern : mappings) {
    if ((pattern.kind == TypeKind::kAny || pattern.kind == kind) &&
        MatchesPattern(name, pattern.names)) {
      return pattern.text != nullptr ? absl::StrReplaceAll(pattern.text, kFragments)
                                     : std::string(name);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FindPattern(absl::string_view name, TypeKind kind) {
  // The C++ library writes its overloads with these.
  absl::ConsumePrefix(&name, "__builtin_");
  const absl::string_view unscoped =
      absl::StripSuffix(absl::StripSuffix(name, "_block"), "_system");
  for (std::optional<std::string> found :
       {Search(kIntrinsics, name, kind), Search(kAtomics, unscoped, kind),
        Search(kMaths, name, kind), Search(kMaths, absl::StripSuffix(name, "f"), kind)}) {
    if (found) return found;
  }
  return std::nullopt;
}

std::string Expand(absl::string_view pattern, const Placeholders& values) {
  const bool wide = values.type == "double" || absl::EndsWith(values.type, "long");
  return absl::StrReplaceAll(pattern, {{"@T", values.type},
                                       {"@R", values.result},
                                       {"@S", values.space},
                                       {"@Z", values.second_space},
                                       {"@U", wide ? "ulong" : "uint"},
                                       {"@A", wide ? "atom_" : "atomic_"},
                                       {"@F", wide ? "" : "f"},
                                       {"@K", wide ? "" : "_F"},
                                       // The rounding error of M_SQRT1_2 in this type.
                                       {"@L", wide ? "-4.833646656726457e-17" : "1.2101617e-8f"}});
}

std::string DescribeMissing(absl::string_view name) {
  if (name == "__encke_grid_sync") return "a barrier for the whole grid";
  if (name == "__encke_tile_of_several_warps") return "a tile of more than 32 threads";
  static constexpr std::pair<const char*, const char*> kKinds[] = {
      {"tex*", "the mipmapped texture of "}, {"malloc* free*", "dynamic allocation by "}};
  for (const auto& [patterns, kind] : kKinds) {
    if (MatchesPattern(name, patterns)) return absl::StrCat(kind, name);
  }
  return absl::StrCat("the function ", name);
}

const char* LaunchQuery(absl::string_view variable) {
  if (variable == "threadIdx") return "get_local_id";
  if (variable == "blockIdx") return "get_group_id";
  if (variable == "blockDim") return "get_local_size";
  return variable == "gridDim" ? "get_num_groups" : nullptr;
}

}  // namespace encke::kernels::to_opencl
