#include "worker/cuda/standard_headers.h"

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
)";

constexpr const char* kLimits = R"(#pragma once
#ifndef INT_MAX
#define CHAR_BIT 8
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

constexpr const char* kMath = R"(#pragma once
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_SQRT2 1.41421356237309504880
namespace std {
using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fmod; using ::floor; using ::ceil;
using ::sqrt; using ::pow; using ::exp; using ::log; using ::sin; using ::cos; using ::tan;
using ::atan2; using ::tanh; using ::isnan; using ::isinf;
}
)";

constexpr const char* kStddef =
    "#pragma once\nnamespace std { using ::size_t; using ::ptrdiff_t; }\n";

constexpr StandardHeader kStandardHeaders[] = {
    {"assert.h", ""},      {"cassert", ""},
    {"float.h", kFloat},   {"cfloat", "#include <float.h>\n"},
    {"limits.h", kLimits}, {"climits", "#include <limits.h>\n"},
    {"math.h", kMath},     {"cmath", "#include <math.h>\n"},
    {"stddef.h", kStddef}, {"cstddef", "#include <stddef.h>\n"},
    {"stdint.h", kStdint}, {"cstdint", "#include <stdint.h>\n"},
    {"stdio.h", ""},       {"cstdio", ""},
    {"stdlib.h", ""},      {"cstdlib", ""},
    {"string.h", ""},      {"cstring", ""},
};

}  // namespace

std::span<const StandardHeader> StandardHeaders() { return kStandardHeaders; }

}  // namespace encke::cuda
