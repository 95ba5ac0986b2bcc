// The vector types and dim3.
#pragma once

#include "qualifiers.cuh"

#if defined(__CUDA_ARCH__)
#define __ENCKE_MAKER(V, parameters, ...) __ENCKE_FN V make_##V parameters;
#else
#define __ENCKE_MAKER(V, parameters, ...)                       \
  static __inline__ __ENCKE_FN V make_##V parameters {          \
    V made = {__VA_ARGS__};                                     \
    return made;                                                \
  }
#endif

#define __ENCKE_FOUR_LANES(V, T, alignment)                     \
  typedef struct __align__(alignment) V { T x, y, z, w; } V;    \
  __ENCKE_MAKER(V, (T x, T y, T z, T w), x, y, z, w)
#define __ENCKE_VECTORS(name, T)                                        \
  typedef struct name##1 { T x; } name##1;                              \
  typedef struct __align__(2 * sizeof(T)) name##2 { T x, y; } name##2;  \
  typedef struct name##3 { T x, y, z; } name##3;                        \
  __ENCKE_MAKER(name##1, (T x), x)                                      \
  __ENCKE_MAKER(name##2, (T x, T y), x, y)                              \
  __ENCKE_MAKER(name##3, (T x, T y, T z), x, y, z)                      \
  __ENCKE_FOUR_LANES(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define __ENCKE_WIDE_VECTORS(name, T) \
  __ENCKE_VECTORS(name, T) __ENCKE_FOUR_LANES(name##4_16a, T, 16) __ENCKE_FOUR_LANES(name##4_32a, T, 32)
__ENCKE_VECTORS(char, signed char)
__ENCKE_VECTORS(uchar, unsigned char)
__ENCKE_VECTORS(short, short)
__ENCKE_VECTORS(ushort, unsigned short)
__ENCKE_VECTORS(int, int)
__ENCKE_VECTORS(uint, unsigned int)
__ENCKE_VECTORS(float, float)
__ENCKE_WIDE_VECTORS(long, long)
__ENCKE_WIDE_VECTORS(ulong, unsigned long)
__ENCKE_WIDE_VECTORS(longlong, long long)
__ENCKE_WIDE_VECTORS(ulonglong, unsigned long long)
__ENCKE_WIDE_VECTORS(double, double)

typedef struct dim3 {
  unsigned int x, y, z;
#ifdef __cplusplus
  __ENCKE_FN constexpr dim3(unsigned int x = 1, unsigned int y = 1, unsigned int z = 1)
      : x(x), y(y), z(z) {}
  __ENCKE_FN constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __ENCKE_FN constexpr operator uint3() const { return {x, y, z}; }
#endif
} dim3;

#ifdef __cplusplus
extern "C++" {
// The type of a vector's lanes, or a number's own.
template <class T, class = void> struct __encke_channel { typedef T type; };
template <class T> struct __encke_channel<T, decltype((void)T::x)> { typedef decltype(T::x) type; };
}
#endif
