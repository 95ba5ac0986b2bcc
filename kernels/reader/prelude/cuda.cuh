// What NVRTC knows without any header. These declarations may accept more than CUDA does, but where
// CUDA accepts a call they must convert its arguments and result as CUDA does: a port is made from
// them, and from any body that they have. A pointer that a function only reads must be const, and
// the fields of every struct must have CUDA's layout.
#ifndef __ENCKE_CUDA
#define __ENCKE_CUDA

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

// Clang's own attribute conflicts with the pragma at the end.
#define __global__ __attribute__((annotate("kernel")))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((device))
#define __forceinline__ __inline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(count)
#define __grid_constant__
#define NULL nullptr
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) __assert_holds(static_cast<bool>(__VA_ARGS__))
#endif

#define __ENCKE_FN __attribute__((host, device))

typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;

#define __ENCKE_VECTORS(name, T)                                                      \
  struct name##1 { T x; };                                                            \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                \
  struct name##3 { T x, y, z; };                                                      \
  struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };     \
  __ENCKE_FN name##1 make_##name##1(T);                                               \
  __ENCKE_FN name##2 make_##name##2(T, T);                                            \
  __ENCKE_FN name##3 make_##name##3(T, T, T);                                         \
  __ENCKE_FN name##4 make_##name##4(T, T, T, T);
__ENCKE_VECTORS(char, signed char)
__ENCKE_VECTORS(uchar, unsigned char)
__ENCKE_VECTORS(short, short)
__ENCKE_VECTORS(ushort, unsigned short)
__ENCKE_VECTORS(int, int)
__ENCKE_VECTORS(uint, unsigned int)
__ENCKE_VECTORS(long, long)
__ENCKE_VECTORS(ulong, unsigned long)
__ENCKE_VECTORS(longlong, long long)
__ENCKE_VECTORS(ulonglong, unsigned long long)
__ENCKE_VECTORS(float, float)
__ENCKE_VECTORS(double, double)

struct dim3 {
  unsigned int x, y, z;
  __ENCKE_FN constexpr dim3(unsigned int x = 1, unsigned int y = 1, unsigned int z = 1)
      : x(x), y(y), z(z) {}
  __ENCKE_FN constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __ENCKE_FN constexpr operator uint3() const { return {x, y, z}; }
};

extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
constexpr int warpSize = 32;

template <bool, class T> struct __encke_if {};
template <class T> struct __encke_if<true, T> { typedef T type; };
#define __ENCKE_IF(condition, T) typename __encke_if<(condition), T>::type

// Functions are templates, so that a user's own function of the same name is an overload and wins.
#define __ENCKE_TAKES(T, name, ...) template <int = 0> __ENCKE_FN T name(__VA_ARGS__);
// Declares a function that accepts any arguments. Use it only where no port depends on their types.
#define __ENCKE_GIVES(T, name) template <int = 0, class... A> __ENCKE_FN T name(A...);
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
#define __ENCKE_SUM decltype(+(A() + ...))
#define __ENCKE_MATH(name, parameters) \
  __ENCKE_REAL(name, parameters)       \
  template <class... A>                \
  __ENCKE_FN __ENCKE_IF(__is_integral(__ENCKE_SUM) || __is_same(__ENCKE_SUM, double), double) \
  name(A...);
#define __ENCKE_MATH1(name) __ENCKE_MATH(name, __ENCKE_ONE)
#define __ENCKE_MATH2(name) __ENCKE_MATH(name, __ENCKE_TWO)
#define __ENCKE_ROUNDED(T, name, ...)                                                 \
  __ENCKE_TAKES(T, name##_rn, __VA_ARGS__) __ENCKE_TAKES(T, name##_rz, __VA_ARGS__)   \
  __ENCKE_TAKES(T, name##_ru, __VA_ARGS__) __ENCKE_TAKES(T, name##_rd, __VA_ARGS__)

#define __ENCKE_UNARY_MATH(F)                                                                      \
  F(acos) F(acosh) F(asin) F(asinh) F(atan) F(atanh) F(cbrt) F(ceil) F(cos) F(cosh) F(cospi)       \
  F(erf) F(erfc) F(erfcinv) F(erfcx) F(erfinv) F(exp) F(exp10) F(exp2) F(expm1) F(fabs) F(floor)   \
  F(j0) F(j1) F(lgamma) F(log) F(log10) F(log1p) F(log2) F(logb) F(nearbyint) F(normcdf)           \
  F(normcdfinv) F(rcbrt) F(rint) F(round) F(rsqrt) F(sin) F(sinh) F(sinpi) F(sqrt) F(tan) F(tanh)  \
  F(tgamma) F(trunc)
#define __ENCKE_BINARY_MATH(F) \
  F(atan2) F(copysign) F(fdim) F(fmax) F(fmin) F(fmod) F(hypot) F(nextafter) F(pow) F(remainder)
#define __ENCKE_ALL_MATH(F) \
  __ENCKE_UNARY_MATH(F) __ENCKE_BINARY_MATH(F) F(fma) F(ldexp) F(scalbn) F(frexp) F(modf)
__ENCKE_UNARY_MATH(__ENCKE_MATH1)
__ENCKE_BINARY_MATH(__ENCKE_MATH2)
__ENCKE_MATH(fma, __ENCKE_THREE)
__ENCKE_REAL(ldexp, __ENCKE_SCALE) __ENCKE_REAL(scalbn, __ENCKE_SCALE)
__ENCKE_REAL(frexp, __ENCKE_EXPONENT) __ENCKE_REAL(modf, __ENCKE_WHOLE)

// These have no overload for floats.
#define __ENCKE_NORM(name, parameters) \
  __ENCKE_TAKES(float, name##f, parameters(float)) __ENCKE_TAKES(double, name, parameters(double))
#define __ENCKE_FOUR(T) T, T, T, T
__ENCKE_NORM(rhypot, __ENCKE_TWO) __ENCKE_NORM(norm3d, __ENCKE_THREE)
__ENCKE_NORM(rnorm3d, __ENCKE_THREE) __ENCKE_NORM(norm4d, __ENCKE_FOUR)
__ENCKE_NORM(rnorm4d, __ENCKE_FOUR)

#define __ENCKE_FOR_EACH_REAL(T, name) \
  __ENCKE_TAKES(T, name, float) __ENCKE_TAKES(T, name, double)
#define __ENCKE_TO_INTEGER(T, name) __ENCKE_FOR_EACH_REAL(T, name) __ENCKE_TAKES(T, name##f, float)
__ENCKE_FOR_EACH_REAL(int, isnan) __ENCKE_FOR_EACH_REAL(int, isinf)
__ENCKE_FOR_EACH_REAL(int, isfinite) __ENCKE_FOR_EACH_REAL(int, signbit)
__ENCKE_TO_INTEGER(int, ilogb) __ENCKE_TO_INTEGER(long, lrint) __ENCKE_TO_INTEGER(long, lround)
__ENCKE_TO_INTEGER(long long, llrint) __ENCKE_TO_INTEGER(long long, llround)
#define __ENCKE_PAIR(name)                                                                     \
  __ENCKE_TAKES(void, name##f, float, float*, float*)                                          \
  __ENCKE_TAKES(void, name, float, float*, float*) __ENCKE_TAKES(void, name, double, double*, double*)
__ENCKE_PAIR(sincos) __ENCKE_PAIR(sincospi) __ENCKE_TAKES(void, __sincosf, float, float*, float*)
__ENCKE_TAKES(double, nan, const char*) __ENCKE_TAKES(float, nanf, const char*)
__ENCKE_GIVES(double, jn) __ENCKE_GIVES(float, jnf)

// A mix of types is converted as for a sum.
#define __ENCKE_EXTREME(name)                                                                 \
  __ENCKE_TAKES(int, name, int, int) __ENCKE_TAKES(unsigned, name, unsigned, unsigned)        \
  __ENCKE_TAKES(float, name, float, float) __ENCKE_TAKES(double, name, double, double)        \
  template <class... A>                                                                       \
  __ENCKE_FN __ENCKE_IF(__is_arithmetic(__ENCKE_SUM), __ENCKE_SUM) name(A...);                \
  __ENCKE_TAKES(unsigned, u##name, unsigned, unsigned)                                        \
  __ENCKE_TAKES(long long, ll##name, long long, long long)                                    \
  __ENCKE_TAKES(unsigned long long, ull##name, unsigned long long, unsigned long long)
__ENCKE_EXTREME(min) __ENCKE_EXTREME(max)
template <class... A> __ENCKE_FN __ENCKE_IF(__is_arithmetic(__ENCKE_SUM), __ENCKE_SUM) abs(A...);
__ENCKE_TAKES(long, labs, long) __ENCKE_TAKES(long long, llabs, long long)

#define __ENCKE_FAST(name) __ENCKE_TAKES(float, name, float)
__ENCKE_FAST(__cosf) __ENCKE_FAST(__sinf) __ENCKE_FAST(__tanf) __ENCKE_FAST(__expf)
__ENCKE_FAST(__exp10f) __ENCKE_FAST(__logf) __ENCKE_FAST(__log2f) __ENCKE_FAST(__log10f)
__ENCKE_FAST(__saturatef) __ENCKE_FAST(__frsqrt_rn) __ENCKE_FAST(__tanhf)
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
__ENCKE_TAKES(int, __float_as_int, float) __ENCKE_TAKES(unsigned, __float_as_uint, float)
__ENCKE_TAKES(float, __int_as_float, int) __ENCKE_TAKES(float, __uint_as_float, unsigned)
__ENCKE_TAKES(long long, __double_as_longlong, double)
__ENCKE_TAKES(double, __longlong_as_double, long long)
__ENCKE_TAKES(int, __double2hiint, double) __ENCKE_TAKES(int, __double2loint, double)
__ENCKE_TAKES(double, __hiloint2double, int, int)

#define __ENCKE_ULL unsigned long long
__ENCKE_TAKES(int, __clz, int) __ENCKE_TAKES(int, __clzll, long long)
__ENCKE_TAKES(int, __ffs, int) __ENCKE_TAKES(int, __ffsll, long long)
__ENCKE_TAKES(int, __popc, unsigned) __ENCKE_TAKES(int, __popcll, __ENCKE_ULL)
__ENCKE_TAKES(unsigned, __brev, unsigned) __ENCKE_TAKES(__ENCKE_ULL, __brevll, __ENCKE_ULL)
#define __ENCKE_OF_WORDS(name) __ENCKE_TAKES(unsigned, name, unsigned, unsigned, unsigned)
__ENCKE_OF_WORDS(__byte_perm) __ENCKE_OF_WORDS(__funnelshift_l) __ENCKE_OF_WORDS(__funnelshift_r)
__ENCKE_TAKES(int, __mul24, int, int) __ENCKE_TAKES(unsigned, __umul24, unsigned, unsigned)
__ENCKE_TAKES(int, __mulhi, int, int) __ENCKE_TAKES(unsigned, __umulhi, unsigned, unsigned)
__ENCKE_TAKES(long long, __mul64hi, long long, long long)
__ENCKE_TAKES(__ENCKE_ULL, __umul64hi, __ENCKE_ULL, __ENCKE_ULL)
__ENCKE_TAKES(unsigned, __sad, int, int, unsigned)
__ENCKE_TAKES(unsigned, __usad, unsigned, unsigned, unsigned)
__ENCKE_TAKES(int, __hadd, int, int) __ENCKE_TAKES(unsigned, __uhadd, unsigned, unsigned)
__ENCKE_TAKES(int, __rhadd, int, int) __ENCKE_TAKES(unsigned, __urhadd, unsigned, unsigned)
__ENCKE_TAKES(int, __dp4a, int, int, int) __ENCKE_TAKES(int, __dp4a, char4, char4, int)
__ENCKE_OF_WORDS(__dp4a) __ENCKE_TAKES(unsigned, __dp4a, uchar4, uchar4, unsigned)

// The pointer alone decides the type.
#define __ENCKE_ATOMIC_OF(name, operands)                                           \
  template <class T> __ENCKE_FN T name(T*, operands(__encke_operand<T>));           \
  template <class T> __ENCKE_FN T name##_block(T*, operands(__encke_operand<T>));   \
  template <class T> __ENCKE_FN T name##_system(T*, operands(__encke_operand<T>));
#define __ENCKE_ATOMIC(name) __ENCKE_ATOMIC_OF(name, __ENCKE_ONE)
template <class T> using __encke_operand = __ENCKE_IF(true, T);
__ENCKE_ATOMIC(atomicAdd) __ENCKE_ATOMIC(atomicSub) __ENCKE_ATOMIC(atomicExch)
__ENCKE_ATOMIC(atomicMin) __ENCKE_ATOMIC(atomicMax) __ENCKE_ATOMIC(atomicInc)
__ENCKE_ATOMIC(atomicDec) __ENCKE_ATOMIC(atomicAnd) __ENCKE_ATOMIC(atomicOr)
__ENCKE_ATOMIC(atomicXor) __ENCKE_ATOMIC_OF(atomicCAS, __ENCKE_TWO)

#define __ENCKE_LOAD(name) template <class T> __ENCKE_FN T name(const T*);
__ENCKE_LOAD(__ldg) __ENCKE_LOAD(__ldca) __ENCKE_LOAD(__ldcg) __ENCKE_LOAD(__ldcs)
__ENCKE_LOAD(__ldcv) __ENCKE_LOAD(__ldlu)
#define __ENCKE_STORE(name) template <class T> __ENCKE_FN void name(T*, __encke_operand<T>);
__ENCKE_STORE(__stcg) __ENCKE_STORE(__stcs) __ENCKE_STORE(__stwb) __ENCKE_STORE(__stwt)

#define __ENCKE_ACROSS_WARP(name) \
  template <class T, class... A> __ENCKE_FN T name(unsigned, T, A...);
__ENCKE_ACROSS_WARP(__shfl_sync) __ENCKE_ACROSS_WARP(__shfl_up_sync)
__ENCKE_ACROSS_WARP(__shfl_down_sync) __ENCKE_ACROSS_WARP(__shfl_xor_sync)
__ENCKE_ACROSS_WARP(__reduce_add_sync) __ENCKE_ACROSS_WARP(__reduce_min_sync)
__ENCKE_ACROSS_WARP(__reduce_max_sync) __ENCKE_ACROSS_WARP(__reduce_and_sync)
__ENCKE_ACROSS_WARP(__reduce_or_sync) __ENCKE_ACROSS_WARP(__reduce_xor_sync)
__ENCKE_GIVES(unsigned, __ballot_sync) __ENCKE_GIVES(int, __all_sync) __ENCKE_GIVES(int, __any_sync)
__ENCKE_GIVES(unsigned, __match_any_sync) __ENCKE_GIVES(unsigned, __match_all_sync)
__ENCKE_GIVES(unsigned, __activemask) __ENCKE_GIVES(void, __syncwarp)
// Clang itself declares __syncthreads.
__ENCKE_TAKES(int, __syncthreads_count, int) __ENCKE_TAKES(int, __syncthreads_and, int)
__ENCKE_TAKES(int, __syncthreads_or, int) __ENCKE_GIVES(void, __threadfence)
__ENCKE_GIVES(void, __threadfence_block) __ENCKE_GIVES(void, __threadfence_system)

__ENCKE_GIVES(void, __trap) __ENCKE_GIVES(void, __nanosleep) __ENCKE_GIVES(clock_t, clock)
__ENCKE_GIVES(long long, clock64) __ENCKE_GIVES(int, printf) __ENCKE_GIVES(void*, malloc)
__ENCKE_GIVES(void, free) __ENCKE_TAKES(void, __assert_holds, bool)
__ENCKE_TAKES(void, memset, void*, int, size_t) __ENCKE_TAKES(void, memcpy, void*, const void*, size_t)

#define __ENCKE_SAMPLE(name) template <class T, class... A> __ENCKE_FN T name(A...);
__ENCKE_SAMPLE(tex1D) __ENCKE_SAMPLE(tex1Dfetch) __ENCKE_SAMPLE(tex2D) __ENCKE_SAMPLE(tex3D)
__ENCKE_SAMPLE(tex1DLayered) __ENCKE_SAMPLE(tex2DLayered) __ENCKE_SAMPLE(texCubemap)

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
