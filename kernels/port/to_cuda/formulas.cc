#include "kernels/port/to_cuda/formulas.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace encke::kernels::to_cuda {
namespace {

// CUDA's versions of these meet OpenCL's error bounds, and agree on zeros, infinities and NaNs.
constexpr const char* kSameNameInCuda[] = {
    "acos",  "acosh", "asin",     "asinh",     "atan",     "atan2", "atanh", "cbrt", "ceil",
    "cos",   "cosh",  "copysign", "cospi",     "erf",      "erfc",  "exp",   "exp2", "exp10",
    "expm1", "fabs",  "fdim",     "floor",     "fma",      "fmax",  "fmin",  "fmod", "frexp",
    "hypot", "ldexp", "lgamma",   "log",       "log2",     "log10", "log1p", "logb", "modf",
    "pow",   "rint",  "round",    "rsqrt",     "sin",      "sinh",  "sinpi", "sqrt", "tan",
    "tanh",  "trunc", "tgamma",   "nextafter", "remainder"};

constexpr std::pair<const char*, const char*> kNativeInCuda[] = {
    {"native_cos", "__cosf"},     {"native_divide", "__fdividef"}, {"native_exp", "__expf"},
    {"native_exp10", "__exp10f"}, {"native_log", "__logf"},        {"native_log2", "__log2f"},
    {"native_log10", "__log10f"}, {"native_sin", "__sinf"},        {"native_tan", "__tanf"}};

enum Domain { kAny, kReals, kFloat, kIntegers, kLong, kUlong };

struct Rule {
  const char* name;
  Domain domain;
  // $T is the first parameter's type, $B its width in bits, $U the unsigned type of that width, $W
  // its Wrapping type, and $L the 64-bit type of the same signedness. $R is the result's type, and
  // $f is the suffix of CUDA's single-precision functions.
  const char* body;
};

// The first rule that matches the name and the first parameter's type applies.
constexpr Rule kFormulaRules[] = {
    {"acospi", kReals, "::acos$f(a) / $PI"},
    {"asinpi", kReals, "::asin$f(a) / $PI"},
    {"atanpi", kReals, "::atan$f(a) / $PI"},
    {"atan2pi", kReals, "::atan2$f(a, b) / $PI"},
    {"tanpi", kReals, "::sinpi$f(a) / ::cospi$f(a)"},
    {"divide", kReals, "a / b"},
    {"recip", kReals, "1 / a"},
    {"mad", kReals, "a * b + c"},
    {"fract", kReals,
     "*b = ::floor$f(a);\n"
     "if (a == *b) return a == 0 || ::fabs$f(a) > $MAX ? ::copysign$f(($T)0, a) : 0;\n"
     "a != a ? a : ::fmin$f(a - *b, $BELOW_ONE)"},
    {"ilogb", kReals, "a != a ? 2147483647 : ::ilogb$f(a)"},
    {"lgamma_r", kReals,
     "const $T whole = ::floor$f(a);\n"
     "*b = a > 0 ? 1 : a == whole || a != a ? 0 : ::fmod$f(whole, ($T)2) == 0 ? 1 : -1;\n"
     "::lgamma$f(a)"},
    {"maxmag", kReals,
     "::fabs$f(a) > ::fabs$f(b) ? a : ::fabs$f(b) > ::fabs$f(a) ? b : ::fmax$f(a, b)"},
    {"minmag", kReals,
     "::fabs$f(a) < ::fabs$f(b) ? a : ::fabs$f(b) < ::fabs$f(a) ? b : ::fmin$f(a, b)"},
    {"nan", kIntegers, "cl::as<$R>(a | ($T)($B == 32 ? 0x7fc00000 : 0x7ff8000000000000))"},
    {"pown", kFloat,
     "b > -0x1000000 && b < 0x1000000 ? ::powf(a, b) : ::pow((double)a, (double)b)"},
    {"pown", kReals, "::pow(a, (double)b)"},
    {"powr", kReals,
     "if (a < 0 || a != a || b != b || (a == 1 && ::fabs$f(b) > $MAX)) return $NAN;\n"
     "b == 0 && (a == 0 || a > $MAX) ? $NAN : ::pow$f(::fabs$f(a), b)"},
    {"rootn", kFloat,
     "if (b == 0 || (a < 0 && b % 2 == 0)) return $NAN;\n"
     "const float root = ::pow((double)::fabsf(a), 1.0 / b);\n"
     "b % 2 == 0 ? root : ::copysignf(root, a)"},
    {"sincos", kReals, "$T sine;\n::sincos$f(a, &sine, b);\nsine"},

    {"clamp", kReals, "::fmin$f(::fmax$f(a, b), c)"},
    {"clamp", kIntegers, "const $T raised = a < b ? b : a;\nc < raised ? c : raised"},
    {"max", kAny, "a < b ? b : a"},
    {"min", kAny, "b < a ? b : a"},
    {"degrees", kReals, "a * ($T)57.295779513082320877"},
    {"radians", kReals, "a * ($T)0.017453292519943295769"},
    {"mix", kReals, "a + (b - a) * c"},
    {"step", kReals, "b < a ? 0 : 1"},
    {"smoothstep", kReals,
     "const $T t = ::fmin$f(::fmax$f((c - a) / (b - a), ($T)0), ($T)1);\nt * t * (3 - 2 * t)"},
    {"sign", kReals, "a > 0 ? 1 : a < 0 ? -1 : a == a ? a : 0"},

    {"abs", kIntegers, "a > 0 ? ($W)a : 0 - ($W)a"},
    {"abs_diff", kIntegers, "a > b ? ($W)a - ($W)b : ($W)b - ($W)a"},
    {"add_sat", kIntegers, "b > 0 ? (a > $MAX - b ? $MAX : a + b) : a < $MIN - b ? $MIN : a + b"},
    {"sub_sat", kIntegers, "b > 0 ? (a < $MIN + b ? $MIN : a - b) : a > $MAX + b ? $MAX : a - b"},
    {"hadd", kIntegers, "(a >> 1) + (b >> 1) + (a & b & 1)"},
    {"rhadd", kIntegers, "(a >> 1) + (b >> 1) + ((a | b) & 1)"},
    {"clz", kLong, "::__clzll(a)"},
    {"clz", kUlong, "::__clzll(a)"},
    {"clz", kIntegers, "::__clz(($U)a) - (32 - $B)"},
    {"ctz", kIntegers, "a == 0 ? $B : ::__ffsll(a) - 1"},
    {"popcount", kIntegers, "::__popcll(($U)a)"},
    {"mul_hi", kLong, "::__mul64hi(a, b)"},
    {"mul_hi", kUlong, "::__umul64hi(a, b)"},
    {"mul_hi", kIntegers, "($L)a * b >> $B"},
    {"mad_hi", kLong, "(ulong)::__mul64hi(a, b) + c"},
    {"mad_hi", kUlong, "::__umul64hi(a, b) + c"},
    {"mad_hi", kIntegers, "(($L)a * b >> $B) + c"},
    {"mad_sat", kLong,
     "const ulong low = (ulong)a * b + c;\n"
     "const long high = ::__mul64hi(a, b) + (low < (ulong)c) - (c < 0);\n"
     "high == (long)low >> 63 ? (long)low : high < 0 ? $MIN : $MAX"},
    {"mad_sat", kUlong, "::__umul64hi(a, b) != 0 || a * b + c < c ? $MAX : a * b + c"},
    {"mad_sat", kIntegers,
     "const $L exact = ($L)a * b + c;\nexact > $MAX ? $MAX : exact > $MIN ? exact : $MIN"},
    {"mul24", kIntegers, "($W)a * b"},
    {"mad24", kIntegers, "($W)a * b + c"},
    {"rotate", kIntegers, "($W)($U)a << (b & ($B - 1)) | ($U)a >> ((0 - ($W)b) & ($B - 1))"},
    {"upsample", kIntegers, "(ulong)a << $B | b"},

    {"bitselect", kIntegers, "(a & ~c) | (b & c)"},
    {"bitselect", kReals,
     "const $U mask = cl::as<$U>(c);\n"
     "cl::as<$T>((cl::as<$U>(a) & ~mask) | (cl::as<$U>(b) & mask))"},
    {"select", kAny, "c ? b : a"},
    {"select_by_top_bit", kAny, "c >> ($B - 1) ? b : a"}};

constexpr std::pair<const char*, const char*> kRelations[] = {
    {"isequal", "a == b"},
    {"isnotequal", "a != b"},
    {"isgreater", "a > b"},
    {"isgreaterequal", "a >= b"},
    {"isless", "a < b"},
    {"islessequal", "a <= b"},
    {"islessgreater", "a < b || a > b"},
    {"isfinite", "::fabs$f(a) <= $MAX"},
    {"isinf", "::fabs$f(a) > $MAX"},
    {"isnan", "a != a"},
    {"isnormal", "::fabs$f(a) >= $LEAST_NORMAL && ::fabs$f(a) <= $MAX"},
    {"isordered", "a == a && b == b"},
    {"isunordered", "a != a || b != b"},
    {"signbit", "cl::as<$U>(a) >> ($B - 1)"}};

struct Rounding {
  const char* suffix;
  const char* to_whole;
  // The suffix of CUDA's conversion intrinsics. Empty where a plain cast rounds this way.
  const char* in_cuda;
};
constexpr Rounding kRoundings[] = {
    {"_rte", "rint", ""}, {"_rtz", "trunc", "rz"}, {"_rtp", "ceil", "ru"}, {"_rtn", "floor", "rd"}};

bool Matches(Domain domain, NumericType numeric) {
  if (numeric.real()) {
    return domain == kAny || domain == kReals || (domain == kFloat && numeric.bits == 32);
  }
  const Domain wide = numeric.kind == NumericType::kSigned ? kLong : kUlong;
  return domain == kAny || domain == kIntegers || (domain == wide && numeric.bits == 64);
}

std::string Instantiate(absl::string_view body, NumericType result, NumericType first) {
  const bool single = first.bits == 32;
  return absl::StrReplaceAll(body,
                             {{"$T", first.Name()},
                              {"$R", result.Name()},
                              {"$B", absl::StrCat(first.bits)},
                              {"$U", first.Unsigned().Name()},
                              {"$W", first.Wrapping().Name()},
                              {"$L", NumericType{first.kind, 64}.Name()},
                              {"$f", single ? "f" : ""},
                              {"$MIN", first.Minimum()},
                              {"$MAX", first.Maximum()},
                              {"$PI", single ? "3.14159265f" : "3.141592653589793"},
                              {"$NAN", "cl::as<float>(0x7fc00000)"},
                              {"$BELOW_ONE", single ? "0x1.fffffep-1f" : "0x1.fffffffffffffp-1"},
                              {"$LEAST_NORMAL", single ? "0x1p-126f" : "0x1p-1022"}});
}

std::string ConversionToReal(NumericType to, NumericType from, const Rounding* rounding) {
  if (rounding == nullptr || *rounding->in_cuda == '\0' || (from.real() && from.bits <= to.bits)) {
    return "($R)a";
  }
  const char* source = from.real() ? "double" : from.kind == NumericType::kSigned ? "ll" : "ull";
  return absl::StrCat("::__", source, "2$R_", rounding->in_cuda, "(a)");
}

std::string SaturatedInteger(NumericType to, NumericType from) {
  std::string body;
  if (from.kind == NumericType::kSigned &&
      (to.kind == NumericType::kUnsigned || to.bits < from.bits)) {
    absl::StrAppend(&body, "if (a < ", to.Minimum(), ") return ", to.Minimum(), ";\n");
  }
  if (to.Largest() < from.Largest()) {
    absl::StrAppend(&body, "if (a > ($T)", to.Maximum(), ") return ", to.Maximum(), ";\n");
  }
  return body + "($R)a";
}

std::string Conversion(absl::string_view name, NumericType to, NumericType from) {
  const Rounding* rounding = nullptr;
  for (const Rounding& candidate : kRoundings) {
    if (absl::ConsumeSuffix(&name, candidate.suffix)) rounding = &candidate;
  }
  const bool saturated = absl::EndsWith(name, "_sat");
  if (to.real()) return ConversionToReal(to, from, rounding);
  if (!from.real()) return saturated ? SaturatedInteger(to, from) : "($R)a";
  std::string body;
  if (rounding != nullptr) body = absl::StrCat("a = ::", rounding->to_whole, "$f(a);\n");
  if (saturated) {
    absl::StrAppend(&body, "if (a != a) return 0;\n");
    absl::StrAppend(&body, "if (a <= ($T)", to.Minimum(), ") return ", to.Minimum(), ";\n");
    absl::StrAppend(&body, "if (a >= ($T)", to.Maximum(), ") return ", to.Maximum(), ";\n");
  }
  return body + "($R)a";
}

}  // namespace

std::optional<Formula> FormulaOf(const std::string& name, NumericType result, NumericType first) {
  if (name.starts_with("convert_")) {
    return Formula{.body = Instantiate(Conversion(name, result, first), result, first)};
  }
  for (const auto& [ours, theirs] : kNativeInCuda) {
    if (name == ours && Matches(kFloat, first))
      return Formula{.callee = absl::StrCat("::", theirs)};
  }
  // OpenCL allows these to be less accurate than the plain function, so the plain one will do.
  for (const absl::string_view prefix : {"native_", "half_"}) {
    if (absl::StartsWith(name, prefix)) return FormulaOf(name.substr(prefix.size()), result, first);
  }
  if (first.real() && std::ranges::count(kSameNameInCuda, name) > 0) {
    return Formula{.callee = absl::StrCat("::", name, first.bits == 32 ? "f" : "")};
  }
  for (const auto& [relation, body] : kRelations) {
    if (name == relation && first.real()) {
      return Formula{.body = Instantiate(body, result, first), .relational = true};
    }
  }
  for (const Rule& rule : kFormulaRules) {
    if (name == rule.name && Matches(rule.domain, first)) {
      return Formula{.body = Instantiate(rule.body, result, first)};
    }
  }
  return std::nullopt;
}

}  // namespace encke::kernels::to_cuda
