// A stub for the C library's headers of integer types, limits and mathematics.
#ifndef __ENCKE_STANDARD
#define __ENCKE_STANDARD

#define __ENCKE_INTEGERS                                                  \
  typedef signed char int8_t; typedef unsigned char uint8_t;              \
  typedef short int16_t; typedef unsigned short uint16_t;                 \
  typedef int int32_t; typedef unsigned int uint32_t;                     \
  typedef long long int64_t; typedef unsigned long long uint64_t;         \
  typedef int64_t intptr_t; typedef uint64_t uintptr_t;                   \
  typedef unsigned long size_t; typedef long ptrdiff_t;
#define __ENCKE_USING(name) using ::name;

__ENCKE_INTEGERS
namespace std {
__ENCKE_INTEGERS
__ENCKE_ALL_MATH(__ENCKE_USING)
using ::abs, ::isfinite, ::isinf, ::isnan, ::signbit;
}  // namespace std
namespace cuda {
namespace std = ::std;
}

#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX (2U * INT_MAX + 1)
#define LONG_MAX __LONG_MAX__
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX (2UL * LONG_MAX + 1)
#define LLONG_MAX __LONG_LONG_MAX__
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX (2ULL * LLONG_MAX + 1)
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_SQRT2 1.41421356237309504880

#endif
