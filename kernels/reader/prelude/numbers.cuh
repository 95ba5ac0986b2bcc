// A stub for the C library's headers of numbers: standard.cuh, and the rest of what workers give
// NVRTC under the same names.
#ifndef __ENCKE_NUMBERS
#define __ENCKE_NUMBERS

#include <standard.cuh>

#define __ENCKE_USING_SINGLE(name) using ::name##f;
namespace std {
__ENCKE_ALL_MATH(__ENCKE_USING_SINGLE)
using ::frexp, ::modf, ::ilogb, ::lrint, ::llrint, ::lround, ::llround, ::signbit;
}  // namespace std

#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define SIZE_MAX ULONG_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL

#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN10 2.30258509299404568402
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT1_2 0.70710678118654752440

#endif
