// What NVRTC knows without any header: cuda/include/encke/device.cuh, and the part of the C library
// that is declared here, by the rules in qualifiers.cuh.
#ifndef __ENCKE_CUDA
#define __ENCKE_CUDA

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

#include <encke/qualifiers.cuh>

#define NULL nullptr
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) __assert_holds(static_cast<bool>(__VA_ARGS__))
#endif

typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;
typedef unsigned short ushort;
typedef unsigned int uint;

#define __ENCKE_REAL(name, parameters)                                                        \
  __ENCKE_TAKES(float, name##f, parameters(float)) __ENCKE_TAKES(float, name, parameters(float)) \
  __ENCKE_TAKES(double, name, parameters(double))
#define __ENCKE_ONE(T) T
#define __ENCKE_TWO(T) T, T
#define __ENCKE_THREE(T) T, T, T
#define __ENCKE_SCALE(T) T, int
#define __ENCKE_EXPONENT(T) T, int*
#define __ENCKE_WHOLE(T) T, T*
// Calls with only integers, or a mix with a double, are ambiguous to NVRTC; nvcc uses doubles.
#define __ENCKE_MATH(name, parameters) \
  __ENCKE_REAL(name, parameters)       \
  template <class... A>                \
  __ENCKE_FN __ENCKE_IF(__is_integral(__ENCKE_SUM) || __is_same(__ENCKE_SUM, double), double) \
  name(A...);
#define __ENCKE_MATH1(name) __ENCKE_MATH(name, __ENCKE_ONE)
#define __ENCKE_MATH2(name) __ENCKE_MATH(name, __ENCKE_TWO)

#define __ENCKE_UNARY_MATH(F)                                                                      \
  F(acos) F(acosh) F(asin) F(asinh) F(atan) F(atanh) F(cbrt) F(ceil) F(cos) F(cosh) F(erf) F(erfc) \
  F(exp) F(exp10) F(exp2) F(expm1) F(fabs) F(floor) F(j0) F(j1) F(lgamma) F(log) F(log10) F(log1p) \
  F(log2) F(logb) F(nearbyint) F(rint) F(round) F(sin) F(sinh) F(sqrt) F(tan) F(tanh) F(tgamma)    \
  F(trunc)
#define __ENCKE_BINARY_MATH(F) \
  F(atan2) F(copysign) F(fdim) F(fmax) F(fmin) F(fmod) F(hypot) F(nextafter) F(pow) F(remainder)
#define __ENCKE_ALL_MATH(F) \
  __ENCKE_UNARY_MATH(F) __ENCKE_BINARY_MATH(F) F(fma) F(ldexp) F(scalbn) F(frexp) F(modf)
__ENCKE_UNARY_MATH(__ENCKE_MATH1)
__ENCKE_BINARY_MATH(__ENCKE_MATH2)
__ENCKE_MATH(fma, __ENCKE_THREE)
__ENCKE_REAL(ldexp, __ENCKE_SCALE) __ENCKE_REAL(scalbn, __ENCKE_SCALE)
__ENCKE_REAL(frexp, __ENCKE_EXPONENT) __ENCKE_REAL(modf, __ENCKE_WHOLE)

#define __ENCKE_FOR_EACH_REAL(T, name) \
  __ENCKE_TAKES(T, name, float) __ENCKE_TAKES(T, name, double)
#define __ENCKE_TO_INTEGER(T, name) __ENCKE_FOR_EACH_REAL(T, name) __ENCKE_TAKES(T, name##f, float)
__ENCKE_FOR_EACH_REAL(int, isnan) __ENCKE_FOR_EACH_REAL(int, isinf)
__ENCKE_FOR_EACH_REAL(int, isfinite) __ENCKE_FOR_EACH_REAL(int, signbit)
__ENCKE_TO_INTEGER(int, ilogb) __ENCKE_TO_INTEGER(long, lrint) __ENCKE_TO_INTEGER(long, lround)
__ENCKE_TO_INTEGER(long long, llrint) __ENCKE_TO_INTEGER(long long, llround)
__ENCKE_TAKES(void, sincosf, float, float*, float*) __ENCKE_TAKES(void, sincos, float, float*, float*)
__ENCKE_TAKES(void, sincos, double, double*, double*)
__ENCKE_TAKES(double, nan, const char*) __ENCKE_TAKES(float, nanf, const char*)
__ENCKE_GIVES(double, jn) __ENCKE_GIVES(float, jnf)
__ENCKE_GIVES(double, remquo) __ENCKE_GIVES(float, remquof)
template <class... A> __ENCKE_FN __ENCKE_IF(__is_arithmetic(__ENCKE_SUM), __ENCKE_SUM) abs(A...);
__ENCKE_TAKES(long, labs, long) __ENCKE_TAKES(long long, llabs, long long)

__ENCKE_GIVES(clock_t, clock) __ENCKE_GIVES(int, printf) __ENCKE_GIVES(void*, malloc)
__ENCKE_GIVES(void, free) __ENCKE_TAKES(void, __assert_holds, bool)
__ENCKE_TAKES(void, memset, void*, int, size_t) __ENCKE_TAKES(void, memcpy, void*, const void*, size_t)

#include <encke/device.cuh>

namespace std {
template <class T> class initializer_list {
  const T* first_;
  unsigned long size_;

 public:
  __ENCKE_FN constexpr const T* begin() const { return first_; }
  __ENCKE_FN constexpr const T* end() const { return first_ + size_; }
  __ENCKE_FN constexpr unsigned long size() const { return size_; }
};
}  // namespace std

// Workers compile with -default-device, so a function needs no annotation.
#pragma clang force_cuda_host_device begin

#endif
