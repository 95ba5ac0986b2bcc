// A stub for cuda_fp16.h and cuda_bf16.h, by the rules in cuda.cuh.
#ifndef __ENCKE_HALF
#define __ENCKE_HALF

struct __half;
struct __nv_bfloat16;
__ENCKE_TAKES(__half, __float2half, float) __ENCKE_ROUNDED(__half, __float2half, float)
__ENCKE_TAKES(__half, __double2half, double) __ENCKE_TAKES(float, __half2float, __half)

// A float has more than twice a half's digits, so a sum, product or quotient that is rounded to
// float and then to half is rounded correctly. An integer that a float cannot hold overflows anyway.
struct __half {
  unsigned short bits;
  __half() = default;
  __ENCKE_FN __half(float value) : __half(__float2half(value)) {}
  template <class T, __ENCKE_IF(__is_same(T, double), int) = 0>
  __ENCKE_FN __half(T value) : __half(__double2half(value)) {}
  __ENCKE_FN operator float() const { return __half2float(*this); }
};

struct __nv_bfloat16 {
  unsigned short bits;
  __nv_bfloat16() = default;
  __ENCKE_FN __nv_bfloat16(float);
  __ENCKE_FN operator float() const;
};

struct __align__(4) __half2 { __half x, y; };
struct __align__(4) __nv_bfloat162 { __nv_bfloat16 x, y; };

typedef __half half;
typedef __half2 half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define __ENCKE_DEFINE template <int = 0> __ENCKE_FN
#define __ENCKE_OPERATOR(sign, name, pair_name)                                                    \
  __ENCKE_DEFINE __half operator sign(__half a, __half b) {                                        \
    return __float2half(__half2float(a) sign __half2float(b));                                     \
  }                                                                                                \
  __ENCKE_DEFINE __half2 operator sign(__half2 a, __half2 b) {                                     \
    return {a.x sign b.x, a.y sign b.y};                                                           \
  }                                                                                                \
  __ENCKE_DEFINE __half name(__half a, __half b) { return a sign b; }                              \
  __ENCKE_DEFINE __half2 pair_name(__half2 a, __half2 b) { return a sign b; }                      \
  __ENCKE_DEFINE __half& operator sign##=(__half& a, __half b) { return a = a sign b; }            \
  __ENCKE_DEFINE __half2& operator sign##=(__half2& a, __half2 b) { return a = a sign b; }         \
  __ENCKE_TAKES(nv_bfloat16, name, nv_bfloat16, nv_bfloat16)                                       \
  __ENCKE_TAKES(nv_bfloat162, pair_name, nv_bfloat162, nv_bfloat162)                               \
  __ENCKE_TAKES(nv_bfloat162, operator sign, nv_bfloat162, nv_bfloat162)                           \
  __ENCKE_TAKES(nv_bfloat16&, operator sign##=, nv_bfloat16&, nv_bfloat16)                         \
  __ENCKE_TAKES(nv_bfloat162&, operator sign##=, nv_bfloat162&, nv_bfloat162)
__ENCKE_OPERATOR(+, __hadd, __hadd2) __ENCKE_OPERATOR(-, __hsub, __hsub2)
__ENCKE_OPERATOR(*, __hmul, __hmul2) __ENCKE_OPERATOR(/, __hdiv, __h2div)
__ENCKE_DEFINE __half operator-(__half a) { return __float2half(-__half2float(a)); }

#define __ENCKE_KEEPS(name) template <class T, class... A> __ENCKE_FN T name(T, A...);
#define __ENCKE_BOTH(name) __ENCKE_KEEPS(name) __ENCKE_KEEPS(name##2)
#define __ENCKE_HALF_MATH(name) __ENCKE_KEEPS(h##name) __ENCKE_KEEPS(h2##name)
__ENCKE_BOTH(__hfma) __ENCKE_BOTH(__hneg) __ENCKE_BOTH(__habs) __ENCKE_BOTH(__hmax)
__ENCKE_BOTH(__hmin)
__ENCKE_HALF_MATH(sqrt) __ENCKE_HALF_MATH(rsqrt) __ENCKE_HALF_MATH(rcp) __ENCKE_HALF_MATH(exp)
__ENCKE_HALF_MATH(exp2) __ENCKE_HALF_MATH(log) __ENCKE_HALF_MATH(log2) __ENCKE_HALF_MATH(sin)
__ENCKE_HALF_MATH(cos) __ENCKE_HALF_MATH(tanh) __ENCKE_HALF_MATH(floor) __ENCKE_HALF_MATH(ceil)
__ENCKE_DEFINE __half __hneg(__half a) { return -a; }
__ENCKE_DEFINE __half __habs(__half a) { return fabsf(a); }
__ENCKE_DEFINE __half __hmax(__half a, __half b) { return fmaxf(a, b); }
__ENCKE_DEFINE __half __hmin(__half a, __half b) { return fminf(a, b); }

#define __ENCKE_TEST(name, test)                                   \
  __ENCKE_TAKES(bool, name, nv_bfloat16, nv_bfloat16)              \
  __ENCKE_DEFINE bool name(__half a, __half b) {                   \
    const float x = a, y = b;                                      \
    return test;                                                   \
  }
__ENCKE_TEST(__heq, x == y) __ENCKE_TEST(__hne, x < y || x > y) __ENCKE_TEST(__hlt, x < y)
__ENCKE_TEST(__hle, x <= y) __ENCKE_TEST(__hgt, x > y) __ENCKE_TEST(__hge, x >= y)
__ENCKE_GIVES(bool, __hisnan) __ENCKE_GIVES(int, __hisinf)
__ENCKE_DEFINE bool __hisnan(__half a) { return isnan(__half2float(a)); }

#define __ENCKE_INTEGER(mode)                                                                 \
  __ENCKE_DEFINE __half __int2half_##mode(int a) { return __float2half_##mode(a); }           \
  __ENCKE_DEFINE int __half2int_##mode(__half a) { return __float2int_##mode(a); }
__ENCKE_INTEGER(rn) __ENCKE_INTEGER(rz) __ENCKE_INTEGER(ru) __ENCKE_INTEGER(rd)
__ENCKE_DEFINE __half2 make_half2(__half x, __half y) { return {x, y}; }
__ENCKE_DEFINE __half2 __halves2half2(__half x, __half y) { return {x, y}; }
__ENCKE_DEFINE __half2 __half2half2(__half a) { return {a, a}; }
__ENCKE_DEFINE __half2 __float2half2_rn(float a) { return {a, a}; }
__ENCKE_DEFINE __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
__ENCKE_DEFINE __half2 __float22half2_rn(float2 a) { return {a.x, a.y}; }
__ENCKE_DEFINE float2 __half22float2(__half2 a) { return {a.x, a.y}; }
__ENCKE_DEFINE __half __low2half(__half2 a) { return a.x; }
__ENCKE_DEFINE __half __high2half(__half2 a) { return a.y; }
__ENCKE_DEFINE float __low2float(__half2 a) { return a.x; }
__ENCKE_DEFINE float __high2float(__half2 a) { return a.y; }
__ENCKE_DEFINE unsigned short __half_as_ushort(__half a) { return a.bits; }
__ENCKE_DEFINE __half __ushort_as_half(unsigned short bits) {
  __half a;
  a.bits = bits;
  return a;
}

__ENCKE_TAKES(nv_bfloat16, __float2bfloat16, float) __ENCKE_ROUNDED(nv_bfloat16, __float2bfloat16, float)
__ENCKE_TAKES(float, __bfloat162float, nv_bfloat16) __ENCKE_GIVES(nv_bfloat162, __floats2bfloat162_rn)
__ENCKE_GIVES(float2, __bfloat1622float2)

#endif
