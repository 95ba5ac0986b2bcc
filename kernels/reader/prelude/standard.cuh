// Stands in for the C library's headers of integer types, limits and mathematics.
#ifndef __ENCKE_STANDARD
#define __ENCKE_STANDARD

#define __ENCKE_INTEGERS                                                  \
  typedef signed char int8_t; typedef unsigned char uint8_t;              \
  typedef short int16_t; typedef unsigned short uint16_t;                 \
  typedef int int32_t; typedef unsigned int uint32_t;                     \
  typedef long int64_t; typedef unsigned long uint64_t;                   \
  typedef long intptr_t; typedef unsigned long uintptr_t;                 \
  typedef unsigned long size_t; typedef long ptrdiff_t;
#define __ENCKE_USING(name) using ::name;

__ENCKE_INTEGERS
namespace std {
__ENCKE_INTEGERS
__ENCKE_ALL_MATH(__ENCKE_USING)
using ::abs, ::isfinite, ::isinf, ::isnan;
}  // namespace std
namespace cuda {
namespace std = ::std;
}

#define CHAR_BIT 8
#define INT_MAX __INT_MAX__
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX (2U * INT_MAX + 1)
#define LLONG_MAX __LONG_LONG_MAX__
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX __LONG_MAX__
#define UINT64_MAX (2UL * INT64_MAX + 1)
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846

#endif
