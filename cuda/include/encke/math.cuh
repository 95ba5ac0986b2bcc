// The mathematical functions that CUDA adds to the C library's.
#pragma once

#include "qualifiers.cuh"

#ifndef __CUDACC_RTC__
// The C library has these without an overload for floats.
__ENCKE_DEFINE float exp10(float x) { return exp10f(x); }
__ENCKE_DEFINE void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
#endif

#define __ENCKE_OF_REAL(T, suffix, name, ...)                       \
  __ENCKE_DEFINE T name##suffix(T x) __VA_ARGS__
#define __ENCKE_REALS(name, ...)                                                            \
  __ENCKE_OF_REAL(float, f, name, __VA_ARGS__) __ENCKE_OF_REAL(float, , name, __VA_ARGS__)  \
  __ENCKE_OF_REAL(double, , name, __VA_ARGS__)                                              \
  template <class T> __ENCKE_FN __ENCKE_IF(__is_integral(T), double) name(T x) { return name((double)x); }

#define __ENCKE_PI 3.14159265358979323846264338327950288L
__ENCKE_REALS(rsqrt, __ENCKE_ON_HOST(return 1 / sqrt((double)x)))
__ENCKE_REALS(rcbrt, __ENCKE_ON_HOST(return 1 / cbrt((double)x)))
__ENCKE_REALS(normcdf, __ENCKE_ON_HOST(return erfcl(-x / sqrtl(2)) / 2))
#ifndef __CUDA_ARCH__
// The argument is reduced exactly, so that the zeros are exact.
inline long double __encke_sin_pi(long double x) {
  x = remainderl(x, 2);
  return sinl(__ENCKE_PI * (fabsl(x) > 0.5L ? copysignl(1, x) - x : x));
}
#endif
// The C library has these two from version 2.41 on, and then its own are chosen.
__ENCKE_REALS(sinpi, __ENCKE_ON_HOST(return __encke_sin_pi(x)))
__ENCKE_REALS(cospi, __ENCKE_ON_HOST(return __encke_sin_pi(0.5L - fabsl(remainderl(x, 2)))))
#define __ENCKE_SINCOSPI(T, name) \
  __ENCKE_DEFINE void name(T x, T* sine, T* cosine) __ENCKE_ON_HOST(*sine = sinpi(x); *cosine = cospi(x))
__ENCKE_SINCOSPI(float, sincospif) __ENCKE_SINCOSPI(float, sincospi) __ENCKE_SINCOSPI(double, sincospi)

// Solves erf(x) = head, where tail is 1 - head and the smaller of the two is exact. It refines the
// estimate 26.2.22 of Abramowitz and Stegun by Halley's method.
template <class T> __ENCKE_FN T __encke_inverse_erf(T head, T tail) {
  if (tail == 0) return __builtin_inff();
  const bool near_zero = head < T(0.5);
  const T t = sqrt(T(1.3862943611198906) - 2 * log(tail));
  const T estimate = t - (T(2.30753) + T(0.27061) * t) / (1 + t * (T(0.99229) + T(0.04481) * t));
  T x = near_zero ? head * T(0.886226925452758) : estimate * T(0.7071067811865476);
  for (int step = 0; step < 3; ++step) {
    const T error = near_zero ? head - erf(x) : erfc(x) - tail;
    const T slope = T(1.1283791670955126) * exp(-x * x) - x * error;
    if (slope > 0) x += error / slope;
  }
  return x;
}
__ENCKE_REALS(erfinv, { return copysign(__encke_inverse_erf(fabs(x), 1 - fabs(x)), x); })
__ENCKE_REALS(erfcinv, { return copysign(__encke_inverse_erf(fabs(1 - x), x > 1 ? 2 - x : x), 1 - x); })
__ENCKE_REALS(normcdfinv, { return decltype(x)(-1.4142135623730951) * erfcinv(2 * x); })
__ENCKE_REALS(erfcx, ;) __ENCKE_REALS(cyl_bessel_i0, ;) __ENCKE_REALS(cyl_bessel_i1, ;)

// These have no overload for floats.
#define __ENCKE_NORMS(T, suffix)                                                                \
  __ENCKE_TAKES(T, rhypot##suffix, T, T)                                                        \
  __ENCKE_TAKES(T, norm3d##suffix, T, T, T) __ENCKE_TAKES(T, rnorm3d##suffix, T, T, T)          \
  __ENCKE_TAKES(T, norm4d##suffix, T, T, T, T) __ENCKE_TAKES(T, rnorm4d##suffix, T, T, T, T)
__ENCKE_NORMS(float, f) __ENCKE_NORMS(double, )

// A mix of types is converted as for a sum.
#define __ENCKE_PICK(T, name, pick) __ENCKE_DEFINE T name(T a, T b) __ENCKE_ON_HOST(return pick(a, b))
#define __ENCKE_EXTREME(name, sign)                                                             \
  template <class T> __ENCKE_FN T __encke_##name(T a, T b) { return b sign a || a != a ? b : a; } \
  __ENCKE_PICK(int, name, __encke_##name) __ENCKE_PICK(unsigned, name, __encke_##name)          \
  __ENCKE_PICK(float, name, __encke_##name) __ENCKE_PICK(double, name, __encke_##name)          \
  __ENCKE_PICK(unsigned, u##name, __encke_##name) __ENCKE_PICK(long long, ll##name, __encke_##name) \
  __ENCKE_PICK(unsigned long long, ull##name, __encke_##name)                                   \
  template <class... A>                                                                         \
  __ENCKE_FN __ENCKE_IF(sizeof...(A) == 2 && __is_arithmetic(__ENCKE_SUM), __ENCKE_SUM) name(A... both) \
      __ENCKE_ON_HOST(return __encke_##name<__ENCKE_SUM>(both...))
__ENCKE_EXTREME(min, <) __ENCKE_EXTREME(max, >)

#define __ENCKE_FAST(name) __ENCKE_TAKES(float, name, float)
__ENCKE_FAST(__cosf) __ENCKE_FAST(__sinf) __ENCKE_FAST(__tanf) __ENCKE_FAST(__expf)
__ENCKE_FAST(__exp10f) __ENCKE_FAST(__logf) __ENCKE_FAST(__log2f) __ENCKE_FAST(__log10f)
__ENCKE_FAST(__saturatef) __ENCKE_FAST(__frsqrt_rn) __ENCKE_FAST(__tanhf)
__ENCKE_TAKES(void, __sincosf, float, float*, float*)
__ENCKE_TAKES(float, __powf, float, float) __ENCKE_TAKES(float, __fdividef, float, float)
__ENCKE_TAKES(float, fdividef, float, float)
#define __ENCKE_ARITHMETIC(T, prefix, fused)                                          \
  __ENCKE_ROUNDED(T, prefix##add, T, T) __ENCKE_ROUNDED(T, prefix##sub, T, T)         \
  __ENCKE_ROUNDED(T, prefix##mul, T, T) __ENCKE_ROUNDED(T, prefix##div, T, T)         \
  __ENCKE_ROUNDED(T, prefix##rcp, T) __ENCKE_ROUNDED(T, prefix##sqrt, T)              \
  __ENCKE_ROUNDED(T, fused, T, T, T)
__ENCKE_ARITHMETIC(float, __f, __fmaf) __ENCKE_ARITHMETIC(double, __d, __fma)
#define __ENCKE_CONVERSIONS(T, name)                                                  \
  __ENCKE_ROUNDED(T, __float2##name, float) __ENCKE_ROUNDED(T, __double2##name, double) \
  __ENCKE_ROUNDED(float, __##name##2float, T) __ENCKE_ROUNDED(double, __##name##2double, T)
__ENCKE_CONVERSIONS(int, int) __ENCKE_CONVERSIONS(unsigned, uint)
__ENCKE_CONVERSIONS(long long, ll) __ENCKE_CONVERSIONS(unsigned long long, ull)
__ENCKE_ROUNDED(float, __double2float, double)

#define __ENCKE_REINTERPRET(To, name, From) \
  __ENCKE_DEFINE To name(From value) __ENCKE_ON_HOST(return __encke_bits_as<To>(value))
__ENCKE_REINTERPRET(int, __float_as_int, float) __ENCKE_REINTERPRET(unsigned, __float_as_uint, float)
__ENCKE_REINTERPRET(float, __int_as_float, int) __ENCKE_REINTERPRET(float, __uint_as_float, unsigned)
__ENCKE_REINTERPRET(long long, __double_as_longlong, double)
__ENCKE_REINTERPRET(double, __longlong_as_double, long long)
__ENCKE_TAKES(int, __double2hiint, double) __ENCKE_TAKES(int, __double2loint, double)
__ENCKE_TAKES(double, __hiloint2double, int, int)
// half.cuh has one for the host.
__ENCKE_TAKES(float, __encke_from_half, unsigned short)
