// cuda_fp16.h and cuda_bf16.h.
//
// Both types compute in floats. A float has more than twice their digits, so a sum, a product or a
// quotient that is rounded to a float and then to the narrow type is rounded correctly.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "vectors.cuh"

// GCC compiles this too, and has no built-in for it.
template <class T, class = void> struct __encke_is_integer { static constexpr bool value = false; };
template <class T> struct __encke_is_integer<T, decltype((void)(T() % T()))> {
  static constexpr bool value = !__is_class(T) && !__is_enum(T);
};

enum __encke_rounding { __encke_rn, __encke_rz, __encke_ru, __encke_rd };

// Rounds to a float, and sets its last bit if that is inexact. Rounding the result to fewer digits
// then gives the same as rounding the value itself. `error` has the sign of what was lost.
template <class T> __ENCKE_FN float __encke_made_odd(float rounded, T error) {
  const unsigned bits = __encke_bits_as<unsigned>(rounded);
  if ((bits & 1) || !(error < 0 || error > 0)) return rounded;
  return __encke_bits_as<float>((error < 0) == (bits >> 31) ? bits + 1 : bits - 1);
}
template <class T> __ENCKE_FN float __encke_as_float(T value) {
  const float rounded = (float)value;
  if constexpr (__is_same(T, double)) {
    return __encke_made_odd(rounded, value - rounded);
  } else if constexpr (__encke_is_integer<T>::value && sizeof(T) >= 4) {
    // The largest values round to a float that is past the type's range.
    const bool past = rounded >= (T(-1) < 0 ? 1.f : 2.f) * (1ull << (8 * sizeof(T) - 1));
    return __encke_made_odd(rounded, past ? -1 : (value > (T)rounded) - (value < (T)rounded));
  } else {
    return rounded;
  }
}
__ENCKE_DEFINE float __encke_fma(float a, float b, float c) {
  const float product = a * b, sum = product + c, part = sum - product;
  return __encke_made_odd(sum, (product - (sum - part)) + (c - part));
}
template <class T> __ENCKE_FN T __encke_as_integer(float whole) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) >= 4) return (T)whole;
#endif
  const T most = T(-1) < 0 ? T((1ull << (8 * sizeof(T) - 1)) - 1) : T(-1), least = T(~most);
  return whole != whole ? 0 : whole >= (float)most ? most : whole <= (float)least ? least : (T)whole;
}
template <__encke_rounding Mode> __ENCKE_FN float __encke_whole(float value) {
  return Mode == __encke_rn ? rintf(value) : Mode == __encke_rz ? truncf(value) : Mode == __encke_ru ? ceilf(value) : floorf(value);
}

#ifdef __CUDA_ARCH__
#define __ENCKE_TO_HALF(mode) template <int = 0> __device__ unsigned short __encke_to_half_##mode(float);
#else
inline __ENCKE_FN float __encke_from_half(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction != 0 ? NAN : INFINITY)
                     : exponent == 0 ? ldexpf(fraction, -24) : ldexpf(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}
template <__encke_rounding Mode> __ENCKE_FN unsigned short __encke_to_half(float value) {
  if (value != value) return 0x7fff;
  const int sign = __builtin_signbit(value) ? 0x8000 : 0;
  if (__builtin_isinf(value)) return sign | 0x7c00;
  const int exponent = fabsf(value) < 1.f / 16384 ? -14 : ilogbf(value);
  const int bits = ((exponent + 14) << 10) + (int)fabsf(__encke_whole<Mode>(ldexpf(value, 10 - exponent)));
  const bool overflows = Mode == __encke_rn || Mode == (sign ? __encke_rd : __encke_ru);
  return sign | (bits < 0x7c00 ? bits : overflows ? 0x7c00 : 0x7bff);
}
#define __ENCKE_TO_HALF(mode) \
  __ENCKE_DEFINE unsigned short __encke_to_half_##mode(float value) { return __encke_to_half<__encke_##mode>(value); }
#endif
__ENCKE_DEFINE float __encke_from_bfloat16(unsigned short bits) { return __encke_bits_as<float>((unsigned)bits << 16); }
#define __ENCKE_NARROWING(mode, increment)                                            \
  __ENCKE_TO_HALF(mode)                                                               \
  __ENCKE_DEFINE unsigned short __encke_to_bfloat16_##mode(float value) {             \
    const unsigned bits = __encke_bits_as<unsigned>(value);                           \
    return value != value ? 0x7fff : (bits + (increment)) >> 16;                      \
  }
__ENCKE_NARROWING(rn, 0x7fff + (bits >> 16 & 1)) __ENCKE_NARROWING(rz, 0)
__ENCKE_NARROWING(ru, bits >> 31 ? 0 : 0xffff) __ENCKE_NARROWING(rd, bits >> 31 ? 0xffff : 0)

// H is the type, P that of a pair, and `n` their name within those of functions.
#define __ENCKE_NARROW_TYPES(H, P, n)                                                              \
  struct H##_raw { unsigned short x; };                                                            \
  struct __align__(4) P##_raw { unsigned short x, y; };                                            \
  struct H {                                                                                       \
    unsigned short bits;                                                                           \
    H() = default;                                                                                 \
    __ENCKE_FN constexpr H(H##_raw raw) : bits(raw.x) {}                                           \
    __ENCKE_FN H(float value) : bits(__encke_to_##n##_rn(value)) {}                                \
    template <class T, __ENCKE_IF(__is_same(T, double) || __encke_is_integer<T>::value, int) = 0>              \
    __ENCKE_FN H(T value) : H(__encke_as_float(value)) {}                                          \
    __ENCKE_FN operator float() const { return __encke_from_##n(bits); }                           \
    __ENCKE_FN operator H##_raw() const { return {bits}; }                                         \
    template <class T, __ENCKE_IF(__encke_is_integer<T>::value && sizeof(T) < 4 && !__is_same(T, bool), int) = 0> \
    __ENCKE_FN explicit operator T() const { return __encke_as_integer<T>(__encke_from_##n(bits)); } \
  };                                                                                               \
  struct __align__(4) P {                                                                          \
    H x, y;                                                                                        \
    P() = default;                                                                                 \
    __ENCKE_FN constexpr P(H x, H y) : x(x), y(y) {}                                               \
    __ENCKE_FN P(P##_raw raw) : x(H##_raw{raw.x}), y(H##_raw{raw.y}) {}                            \
    __ENCKE_FN operator P##_raw() const { return {x.bits, y.bits}; }                               \
  };
__ENCKE_NARROW_TYPES(__half, __half2, half)
__ENCKE_NARROW_TYPES(__nv_bfloat16, __nv_bfloat162, bfloat16)

typedef __half half;
typedef __half __nv_half;
typedef __half nv_half;
typedef __half2 half2;
typedef __half2 __nv_half2;
typedef __half2 nv_half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

// Each of these defines a function on single values, and its twin on pairs.
#define __ENCKE_UNARY(H, P, name, twin, result)                                        \
  __ENCKE_DEFINE H name(H h) { const float a = h; return result; }                     \
  __ENCKE_DEFINE P twin(P a) { return {name(a.x), name(a.y)}; }
#define __ENCKE_BINARY(H, P, name, twin, result)                                       \
  __ENCKE_DEFINE H name(H h, H i) { const float a = h, b = i; return result; }         \
  __ENCKE_DEFINE P twin(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define __ENCKE_TERNARY(H, P, suffix, result)                                          \
  __ENCKE_DEFINE H __hfma##suffix(H a, H b, H c) { const float r = __encke_fma(a, b, c); return result; } \
  __ENCKE_DEFINE P __hfma2##suffix(P a, P b, P c) { return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; }
#define __ENCKE_SATURATED(value) fminf(fmaxf(value, 0), 1)
#define __ENCKE_OPERATOR(H, P, sign, name, twin)                                       \
  __ENCKE_BINARY(H, P, name, twin, a sign b)                                           \
  __ENCKE_DEFINE H operator sign(H a, H b) { return name(a, b); }                      \
  __ENCKE_DEFINE P operator sign(P a, P b) { return twin(a, b); }                      \
  __ENCKE_DEFINE H& operator sign##=(H& a, H b) { return a = name(a, b); }             \
  __ENCKE_DEFINE P& operator sign##=(P& a, P b) { return a = twin(a, b); }
#define __ENCKE_ROUNDING_OPERATOR(H, P, sign, name)                                    \
  __ENCKE_OPERATOR(H, P, sign, name, name##2)                                          \
  __ENCKE_BINARY(H, P, name##_rn, name##2_rn, a sign b)                                \
  __ENCKE_BINARY(H, P, name##_sat, name##2_sat, __ENCKE_SATURATED(a sign b))
#define __ENCKE_FUNCTION(H, P, name) __ENCKE_UNARY(H, P, h##name, h2##name, name##f(a))
#define __ENCKE_TEST(H, P, name, test)                                                 \
  __ENCKE_DEFINE bool __h##name(H h, H i) { const float a = h, b = i; return test; }   \
  __ENCKE_DEFINE bool __hb##name##2(P a, P b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  __ENCKE_DEFINE P __h##name##2(P a, P b) { return {(float)__h##name(a.x, b.x), (float)__h##name(a.y, b.y)}; } \
  __ENCKE_DEFINE unsigned __h##name##2_mask(P a, P b) { return 0xffffu * __h##name(a.x, b.x) + 0xffff0000u * __h##name(a.y, b.y); }
// The form that ends in u also holds if either value is not a number.
#define __ENCKE_TESTS(H, P, name, test) \
  __ENCKE_TEST(H, P, name, test) __ENCKE_TEST(H, P, name##u, (test) || a != a || b != b)
#define __ENCKE_INTEGER(H, n, mode, T, name)                                                      \
  __ENCKE_DEFINE H __##name##2##n##_##mode(T a) { return __float2##n##_##mode(__encke_as_float(a)); } \
  __ENCKE_DEFINE T __##n##2##name##_##mode(H a) { return __encke_as_integer<T>(__encke_whole<__encke_##mode>(a)); }
#define __ENCKE_CASTS(H, n, mode)                                                                 \
  __ENCKE_DEFINE H __float2##n##_##mode(float a) { return H##_raw{__encke_to_##n##_##mode(a)}; }  \
  __ENCKE_INTEGER(H, n, mode, short, short) __ENCKE_INTEGER(H, n, mode, unsigned short, ushort)   \
  __ENCKE_INTEGER(H, n, mode, int, int) __ENCKE_INTEGER(H, n, mode, unsigned, uint)               \
  __ENCKE_INTEGER(H, n, mode, long long, ll) __ENCKE_INTEGER(H, n, mode, unsigned long long, ull)

// There is no atomic operation on 16 bits, so this exchanges the word around them.
#ifdef __CUDACC__
#define __ENCKE_NARROW_ATOMICS(H, P)                                                              \
  template <class = H> __device__ P atomicAdd(P* to, P value) {                                   \
    unsigned old, seen = 0;                                                                       \
    do {                                                                                          \
      old = seen;                                                                                 \
      seen = atomicCAS((unsigned*)to, old, __encke_bits_as<unsigned>(__encke_bits_as<P>(old) + value)); \
    } while (seen != old);                                                                        \
    return __encke_bits_as<P>(old);                                                               \
  }                                                                                               \
  template <class = H> __device__ H atomicAdd(H* to, H value) {                                   \
    const unsigned second = (unsigned long)to >> 1 & 1, shift = 16 * second;                      \
    unsigned old, seen = 0;                                                                       \
    H before;                                                                                     \
    do {                                                                                          \
      old = seen;                                                                                 \
      before.bits = old >> shift;                                                                 \
      seen = atomicCAS((unsigned*)(to - second), old, old ^ (unsigned)(before.bits ^ (before + value).bits) << shift); \
    } while (seen != old);                                                                        \
    return before;                                                                                \
  }
#else
#define __ENCKE_NARROW_ATOMICS(H, P)
#endif

#define __ENCKE_NARROW_FUNCTIONS(H, P, n)                                                         \
  __ENCKE_CASTS(H, n, rn) __ENCKE_CASTS(H, n, rz) __ENCKE_CASTS(H, n, ru) __ENCKE_CASTS(H, n, rd) \
  __ENCKE_DEFINE H __float2##n(float a) { return a; }                                             \
  __ENCKE_DEFINE H __double2##n(double a) { return a; }                                           \
  __ENCKE_DEFINE float __##n##2float(H a) { return a; }                                           \
  __ENCKE_DEFINE short __##n##_as_short(H a) { return a.bits; }                                   \
  __ENCKE_DEFINE unsigned short __##n##_as_ushort(H a) { return a.bits; }                         \
  __ENCKE_DEFINE H __short_as_##n(short bits) { return H##_raw{(unsigned short)bits}; }           \
  __ENCKE_DEFINE H __ushort_as_##n(unsigned short bits) { return H##_raw{bits}; }                 \
  __ENCKE_DEFINE P make_##n##2(H x, H y) { return {x, y}; }                                       \
  __ENCKE_DEFINE P __halves2##n##2(H x, H y) { return {x, y}; }                                   \
  __ENCKE_DEFINE P __##n##2##n##2(H a) { return {a, a}; }                                         \
  __ENCKE_DEFINE P __float2##n##2_rn(float a) { return {a, a}; }                                  \
  __ENCKE_DEFINE P __floats2##n##2_rn(float x, float y) { return {x, y}; }                        \
  __ENCKE_DEFINE P __float22##n##2_rn(float2 a) { return {a.x, a.y}; }                            \
  __ENCKE_DEFINE float2 __##n##22float2(P a) { return {a.x, a.y}; }                               \
  __ENCKE_DEFINE H __low2##n(P a) { return a.x; }                                                 \
  __ENCKE_DEFINE H __high2##n(P a) { return a.y; }                                                \
  __ENCKE_DEFINE float __low2float(P a) { return a.x; }                                           \
  __ENCKE_DEFINE float __high2float(P a) { return a.y; }                                          \
  __ENCKE_DEFINE P __low2##n##2(P a) { return {a.x, a.x}; }                                       \
  __ENCKE_DEFINE P __high2##n##2(P a) { return {a.y, a.y}; }                                      \
  __ENCKE_DEFINE P __lows2##n##2(P a, P b) { return {a.x, b.x}; }                                 \
  __ENCKE_DEFINE P __highs2##n##2(P a, P b) { return {a.y, b.y}; }                                \
  __ENCKE_DEFINE P __lowhigh2highlow(P a) { return {a.y, a.x}; }                                  \
  __ENCKE_ROUNDING_OPERATOR(H, P, +, __hadd) __ENCKE_ROUNDING_OPERATOR(H, P, -, __hsub)           \
  __ENCKE_ROUNDING_OPERATOR(H, P, *, __hmul) __ENCKE_OPERATOR(H, P, /, __hdiv, __h2div)           \
  __ENCKE_TERNARY(H, P, , r) __ENCKE_TERNARY(H, P, _sat, __ENCKE_SATURATED(r))                    \
  __ENCKE_TERNARY(H, P, _relu, r < 0 ? 0 : r)                                                     \
  __ENCKE_UNARY(H, P, __hneg, __hneg2, -a) __ENCKE_UNARY(H, P, __habs, __habs2, fabsf(a))         \
  __ENCKE_BINARY(H, P, __hmax, __hmax2, fmaxf(a, b)) __ENCKE_BINARY(H, P, __hmin, __hmin2, fminf(a, b)) \
  __ENCKE_BINARY(H, P, __hmax_nan, __hmax2_nan, a != a || b != b ? a + b : fmaxf(a, b))           \
  __ENCKE_BINARY(H, P, __hmin_nan, __hmin2_nan, a != a || b != b ? a + b : fminf(a, b))           \
  __ENCKE_UNARY(H, P, hrcp, h2rcp, 1 / a) __ENCKE_UNARY(H, P, hrsqrt, h2rsqrt, 1 / sqrtf(a))      \
  __ENCKE_FUNCTION(H, P, sqrt) __ENCKE_FUNCTION(H, P, exp) __ENCKE_FUNCTION(H, P, exp2)           \
  __ENCKE_FUNCTION(H, P, exp10) __ENCKE_FUNCTION(H, P, log) __ENCKE_FUNCTION(H, P, log2)          \
  __ENCKE_FUNCTION(H, P, log10) __ENCKE_FUNCTION(H, P, sin) __ENCKE_FUNCTION(H, P, cos)           \
  __ENCKE_FUNCTION(H, P, tanh) __ENCKE_FUNCTION(H, P, floor) __ENCKE_FUNCTION(H, P, ceil)         \
  __ENCKE_FUNCTION(H, P, trunc) __ENCKE_FUNCTION(H, P, rint)                                      \
  __ENCKE_TESTS(H, P, eq, a == b) __ENCKE_TESTS(H, P, ne, a < b || a > b)                         \
  __ENCKE_TESTS(H, P, lt, a < b) __ENCKE_TESTS(H, P, le, a <= b)                                  \
  __ENCKE_TESTS(H, P, gt, a > b) __ENCKE_TESTS(H, P, ge, a >= b)                                  \
  __ENCKE_DEFINE bool __hisnan(H a) { return !__heq(a, a); }                                      \
  __ENCKE_DEFINE P __hisnan2(P a) { return __hneu2(a, a); }                                       \
  __ENCKE_DEFINE int __hisinf(H h) { const float a = h; return (a > __FLT_MAX__) - (a < -__FLT_MAX__); } \
  __ENCKE_DEFINE H operator+(H a) { return a; }                                                   \
  __ENCKE_DEFINE H operator-(H a) { return __hneg(a); }                                           \
  __ENCKE_DEFINE P operator-(P a) { return __hneg2(a); }                                          \
  __ENCKE_DEFINE H& operator++(H& a) { return a += H(1.f); }                                      \
  __ENCKE_DEFINE H& operator--(H& a) { return a -= H(1.f); }                                      \
  __ENCKE_DEFINE H operator++(H& a, int) { const H before = a; ++a; return before; }              \
  __ENCKE_DEFINE H operator--(H& a, int) { const H before = a; --a; return before; }              \
  __ENCKE_DEFINE bool operator==(P a, P b) { return __hbeq2(a, b); }                              \
  __ENCKE_DEFINE bool operator!=(P a, P b) { return __hbneu2(a, b); }                             \
  __ENCKE_DEFINE bool operator<(P a, P b) { return __hblt2(a, b); }                               \
  __ENCKE_DEFINE bool operator<=(P a, P b) { return __hble2(a, b); }                              \
  __ENCKE_DEFINE bool operator>(P a, P b) { return __hbgt2(a, b); }                               \
  __ENCKE_DEFINE bool operator>=(P a, P b) { return __hbge2(a, b); }                              \
  __ENCKE_NARROW_ATOMICS(H, P)
__ENCKE_NARROW_FUNCTIONS(__half, __half2, half)
__ENCKE_NARROW_FUNCTIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
