// Stands in for cuda_fp16.h and cuda_bf16.h, by the rules in cuda.cuh.
#ifndef __ENCKE_HALF
#define __ENCKE_HALF

#define __ENCKE_ASSIGNMENTS(T)                                            \
  __ENCKE_FN T& operator+=(T); __ENCKE_FN T& operator-=(T);               \
  __ENCKE_FN T& operator*=(T); __ENCKE_FN T& operator/=(T);
#define __ENCKE_OPERATOR(T, sign) \
  template <class U = T> __ENCKE_FN T operator sign(T, T);

#define __ENCKE_NARROW(T, Pair)                                           \
  struct T {                                                              \
    unsigned short bits;                                                  \
    T() = default;                                                        \
    __ENCKE_FN T(float);                                                  \
    __ENCKE_FN operator float() const;                                    \
    __ENCKE_ASSIGNMENTS(T)                                                \
  };                                                                      \
  struct __align__(4) Pair {                                              \
    T x, y;                                                               \
    __ENCKE_ASSIGNMENTS(Pair)                                             \
  };                                                                      \
  __ENCKE_OPERATOR(Pair, +) __ENCKE_OPERATOR(Pair, -)                     \
  __ENCKE_OPERATOR(Pair, *) __ENCKE_OPERATOR(Pair, /)
__ENCKE_NARROW(__half, __half2)
__ENCKE_NARROW(__nv_bfloat16, __nv_bfloat162)

typedef __half half;
typedef __half2 half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define __ENCKE_KEEPS(name) template <class T, class... A> __ENCKE_FN T name(T, A...);
#define __ENCKE_BOTH(name) __ENCKE_KEEPS(name) __ENCKE_KEEPS(name##2)
#define __ENCKE_HALF_MATH(name) __ENCKE_KEEPS(h##name) __ENCKE_KEEPS(h2##name)
__ENCKE_BOTH(__hadd) __ENCKE_BOTH(__hsub) __ENCKE_BOTH(__hmul) __ENCKE_BOTH(__hfma)
__ENCKE_BOTH(__hneg) __ENCKE_BOTH(__habs) __ENCKE_BOTH(__hmax) __ENCKE_BOTH(__hmin)
__ENCKE_KEEPS(__hdiv) __ENCKE_KEEPS(__h2div)
__ENCKE_HALF_MATH(sqrt) __ENCKE_HALF_MATH(rsqrt) __ENCKE_HALF_MATH(rcp) __ENCKE_HALF_MATH(exp)
__ENCKE_HALF_MATH(exp2) __ENCKE_HALF_MATH(log) __ENCKE_HALF_MATH(log2) __ENCKE_HALF_MATH(sin)
__ENCKE_HALF_MATH(cos) __ENCKE_HALF_MATH(tanh) __ENCKE_HALF_MATH(floor) __ENCKE_HALF_MATH(ceil)
__ENCKE_GIVES(bool, __heq) __ENCKE_GIVES(bool, __hne) __ENCKE_GIVES(bool, __hlt)
__ENCKE_GIVES(bool, __hle) __ENCKE_GIVES(bool, __hgt) __ENCKE_GIVES(bool, __hge)
__ENCKE_GIVES(bool, __hisnan) __ENCKE_GIVES(int, __hisinf)

__ENCKE_GIVES(__half, __float2half) __ENCKE_ROUNDED(__half, __float2half)
__ENCKE_GIVES(__half, __double2half) __ENCKE_ROUNDED(__half, __int2half)
__ENCKE_GIVES(float, __half2float) __ENCKE_ROUNDED(int, __half2int)
__ENCKE_GIVES(__half2, make_half2) __ENCKE_GIVES(__half2, __halves2half2)
__ENCKE_GIVES(__half2, __half2half2) __ENCKE_GIVES(__half2, __float2half2_rn)
__ENCKE_GIVES(__half2, __floats2half2_rn) __ENCKE_GIVES(__half2, __float22half2_rn)
__ENCKE_GIVES(float2, __half22float2) __ENCKE_GIVES(__half, __low2half)
__ENCKE_GIVES(__half, __high2half) __ENCKE_GIVES(float, __low2float)
__ENCKE_GIVES(float, __high2float) __ENCKE_GIVES(unsigned short, __half_as_ushort)
__ENCKE_GIVES(__half, __ushort_as_half)
__ENCKE_GIVES(__nv_bfloat16, __float2bfloat16) __ENCKE_ROUNDED(__nv_bfloat16, __float2bfloat16)
__ENCKE_GIVES(float, __bfloat162float) __ENCKE_GIVES(__nv_bfloat162, __floats2bfloat162_rn)
__ENCKE_GIVES(float2, __bfloat1622float2)

#endif
