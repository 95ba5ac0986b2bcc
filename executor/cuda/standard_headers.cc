#include "executor/cuda/standard_headers.h"

namespace encke::cuda {
namespace {

// libcu++ declares some of the same types and macros, so these are spelled to agree with it.
constexpr const char* kStdint = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
#ifndef INT32_MAX
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-9223372036854775807LL - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#endif
#ifndef SIZE_MAX
#define SIZE_MAX 18446744073709551615UL
#endif
#ifndef UINT64_C
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#endif
)";

// libcu++ redefines these macros differently, and the warnings would bury a kernel's errors.
constexpr const char* kLimits = R"(#pragma once
#pragma nv_diag_suppress 47
#ifndef INT_MAX
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-9223372036854775807L - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-9223372036854775807LL - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL
#endif
)";

constexpr const char* kFloat = R"(#pragma once
#ifndef FLT_MAX
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define FLT_EPSILON 0x1p-23f
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_EPSILON 0x1p-52
#endif
)";

// The bit casts are constant expressions, which __int_as_float is not.
constexpr const char* kMath = R"(#pragma once
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef HUGE_VAL
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define __ENCKE_USE(name) using ::name; using ::name##f;
#define __ENCKE_USE4(a, b, c, d) __ENCKE_USE(a) __ENCKE_USE(b) __ENCKE_USE(c) __ENCKE_USE(d)
namespace std {
__ENCKE_USE4(sin, cos, tan, atan2) __ENCKE_USE4(asin, acos, atan, hypot)
__ENCKE_USE4(sinh, cosh, tanh, cbrt) __ENCKE_USE4(asinh, acosh, atanh, sqrt)
__ENCKE_USE4(exp, exp2, expm1, pow) __ENCKE_USE4(log, log2, log10, log1p)
__ENCKE_USE4(erf, erfc, lgamma, tgamma) __ENCKE_USE4(ceil, floor, trunc, round)
__ENCKE_USE4(rint, lrint, llrint, nearbyint) __ENCKE_USE4(lround, llround, fmod, remainder)
__ENCKE_USE4(fabs, fmin, fmax, fdim) __ENCKE_USE4(fma, copysign, nextafter, modf)
__ENCKE_USE4(frexp, ldexp, scalbn, logb) __ENCKE_USE(ilogb)
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
}
)";

constexpr const char* kStdlib = R"(#pragma once
#include <stddef.h>
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
namespace std { using ::abs; using ::labs; using ::llabs; using ::malloc; using ::free; }
)";

constexpr const char* kTypes = R"(#pragma once
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;
)";

// The toolkit's cub.cuh also has the host-side algorithms, which NVRTC cannot compile.
constexpr const char* kCub = R"(#pragma once
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
)";

constexpr const char* kStddef =
    "#pragma once\nnamespace std { using ::size_t; using ::ptrdiff_t; }\n";

constexpr StandardHeader kStandardHeaders[] = {
    {"assert.h", ""},
    {"cassert", ""},
    {"float.h", kFloat},
    {"cfloat", "#include <float.h>\n"},
    {"limits.h", kLimits},
    {"climits", "#include <limits.h>\n"},
    {"math.h", kMath},
    {"cmath", "#include <math.h>\n"},
    {"stddef.h", kStddef},
    {"cstddef", "#include <stddef.h>\n"},
    {"stdint.h", kStdint},
    {"cstdint", "#include <stdint.h>\n"},
    {"stdio.h", "#include <stddef.h>\nnamespace std { using ::printf; }\n"},
    {"cstdio", "#include <stdio.h>\n"},
    {"stdlib.h", kStdlib},
    {"cstdlib", "#include <stdlib.h>\n"},
    {"string.h", "#include <stddef.h>\nnamespace std { using ::memcpy; using ::memset; }\n"},
    {"cstring", "#include <string.h>\n"},
    {"sys/types.h", kTypes},
    {"cub/cub.cuh", kCub},
};

}  // namespace

std::span<const StandardHeader> StandardHeaders() { return kStandardHeaders; }

}  // namespace encke::cuda
