// cuComplex.h.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "vectors.cuh"

typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef double2 cuDoubleComplex;

#define __ENCKE_INLINE static __inline__ __ENCKE_FN
// Division scales its operands first, so that their squares do not overflow.
#define __ENCKE_COMPLEX_MATH(C, T, f)                                                            \
  __ENCKE_INLINE C make_##C(T real, T imaginary) { return make_##T##2(real, imaginary); }        \
  __ENCKE_INLINE T cuCreal##f(C a) { return a.x; }                                               \
  __ENCKE_INLINE T cuCimag##f(C a) { return a.y; }                                               \
  __ENCKE_INLINE T cuCabs##f(C a) { return hypot##f(a.x, a.y); }                                 \
  __ENCKE_INLINE C cuConj##f(C a) { return make_##C(a.x, -a.y); }                                \
  __ENCKE_INLINE C cuCadd##f(C a, C b) { return make_##C(a.x + b.x, a.y + b.y); }                \
  __ENCKE_INLINE C cuCsub##f(C a, C b) { return make_##C(a.x - b.x, a.y - b.y); }                \
  __ENCKE_INLINE C cuCmul##f(C a, C b) { return make_##C(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); } \
  __ENCKE_INLINE C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }            \
  __ENCKE_INLINE C cuCdiv##f(C a, C b) {                                                         \
    const T scale = 1 / (fabs##f(b.x) + fabs##f(b.y));                                           \
    const C divisor = make_##C(b.x * scale, -b.y * scale);                                       \
    const C product = cuCmul##f(make_##C(a.x * scale, a.y * scale), divisor);                    \
    const T norm = divisor.x * divisor.x + divisor.y * divisor.y;                                \
    return make_##C(product.x / norm, product.y / norm);                                         \
  }
__ENCKE_COMPLEX_MATH(cuFloatComplex, float, f)
__ENCKE_COMPLEX_MATH(cuDoubleComplex, double, )
__ENCKE_INLINE cuComplex make_cuComplex(float real, float imaginary) { return make_float2(real, imaginary); }
__ENCKE_INLINE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return make_double2(a.x, a.y); }
__ENCKE_INLINE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return make_float2((float)a.x, (float)a.y); }
