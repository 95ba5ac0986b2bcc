// A stub for cuComplex.h, by the rules in cuda.cuh. Its functions lack bodies and cannot be ported.
#ifndef __ENCKE_COMPLEX
#define __ENCKE_COMPLEX

typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef double2 cuDoubleComplex;

#define __ENCKE_COMPLEX_MATH(C, T, suffix)                                                   \
  __ENCKE_TAKES(C, make_##C, T, T) __ENCKE_TAKES(C, cuConj##suffix, C)                       \
  __ENCKE_TAKES(T, cuCreal##suffix, C) __ENCKE_TAKES(T, cuCimag##suffix, C)                  \
  __ENCKE_TAKES(C, cuCadd##suffix, C, C) __ENCKE_TAKES(C, cuCsub##suffix, C, C)              \
  __ENCKE_TAKES(C, cuCmul##suffix, C, C) __ENCKE_TAKES(C, cuCdiv##suffix, C, C)              \
  __ENCKE_TAKES(T, cuCabs##suffix, C) __ENCKE_TAKES(C, cuCfma##suffix, C, C, C)
__ENCKE_COMPLEX_MATH(cuFloatComplex, float, f)
__ENCKE_COMPLEX_MATH(cuDoubleComplex, double, )
__ENCKE_TAKES(cuComplex, make_cuComplex, float, float)
__ENCKE_TAKES(cuDoubleComplex, cuComplexFloatToDouble, cuFloatComplex)
__ENCKE_TAKES(cuFloatComplex, cuComplexDoubleToFloat, cuDoubleComplex)

#endif
