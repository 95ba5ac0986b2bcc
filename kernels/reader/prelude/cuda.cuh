// What NVRTC knows without any header. These declarations are only parsed, never compiled, so they
// may accept more than CUDA does. A pointer that a function only reads must be const, and the
// fields of every struct must have CUDA's layout.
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
#define assert(condition) ((void)(condition))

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
  __ENCKE_FN dim3(unsigned int = 1, unsigned int = 1, unsigned int = 1);
  __ENCKE_FN dim3(uint3);
  __ENCKE_FN operator uint3() const;
};

extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
constexpr int warpSize = 32;

// Functions are templates, so that a user's own function of the same name is an overload and wins.
#define __ENCKE_GIVES(T, name) template <int = 0, class... A> __ENCKE_FN T name(A...);
// The result has the type of the arguments.
#define __ENCKE_LIKE(name) \
  template <class... A> __ENCKE_FN auto name(A... a) -> decltype(+(a + ...));
#define __ENCKE_MATH(name) __ENCKE_LIKE(name) __ENCKE_GIVES(float, name##f)
#define __ENCKE_ROUNDED(T, name)                                          \
  __ENCKE_GIVES(T, name##_rn) __ENCKE_GIVES(T, name##_rz) __ENCKE_GIVES(T, name##_ru) \
  __ENCKE_GIVES(T, name##_rd)

#define __ENCKE_ALL_MATH(F)                                                                        \
  F(acos) F(acosh) F(asin) F(asinh) F(atan) F(atan2) F(atanh) F(cbrt) F(ceil) F(copysign) F(cos)   \
  F(cosh) F(cospi) F(erf) F(erfc) F(erfcinv) F(erfcx) F(erfinv) F(exp) F(exp10) F(exp2) F(expm1)   \
  F(fabs) F(fdim) F(floor) F(fma) F(fmax) F(fmin) F(fmod) F(hypot) F(j0) F(j1) F(jn) F(ldexp)      \
  F(lgamma) F(log) F(log10) F(log1p) F(log2) F(logb) F(nearbyint) F(nextafter) F(norm3d)           \
  F(norm4d) F(normcdf) F(normcdfinv) F(pow) F(rcbrt) F(remainder) F(rhypot) F(rint) F(rnorm3d)     \
  F(rnorm4d) F(round) F(rsqrt) F(scalbn) F(sin) F(sinh) F(sinpi) F(sqrt) F(tan) F(tanh) F(tgamma)  \
  F(trunc)
__ENCKE_ALL_MATH(__ENCKE_MATH)
__ENCKE_LIKE(abs) __ENCKE_LIKE(labs) __ENCKE_LIKE(llabs) __ENCKE_LIKE(min) __ENCKE_LIKE(max)
__ENCKE_LIKE(umin) __ENCKE_LIKE(umax) __ENCKE_LIKE(llmin) __ENCKE_LIKE(llmax)
__ENCKE_GIVES(double, frexp) __ENCKE_GIVES(float, frexpf)
__ENCKE_GIVES(double, modf) __ENCKE_GIVES(float, modff)
__ENCKE_GIVES(double, nan) __ENCKE_GIVES(float, nanf)
__ENCKE_GIVES(void, sincos) __ENCKE_GIVES(void, sincosf) __ENCKE_GIVES(void, __sincosf)
__ENCKE_GIVES(void, sincospi) __ENCKE_GIVES(void, sincospif)
__ENCKE_GIVES(bool, isnan) __ENCKE_GIVES(bool, isinf) __ENCKE_GIVES(bool, isfinite)
__ENCKE_GIVES(bool, signbit) __ENCKE_GIVES(int, ilogb) __ENCKE_GIVES(int, ilogbf)
__ENCKE_GIVES(long, lrint) __ENCKE_GIVES(long, lrintf) __ENCKE_GIVES(long, lround)
__ENCKE_GIVES(long, lroundf) __ENCKE_GIVES(long long, llrint) __ENCKE_GIVES(long long, llrintf)
__ENCKE_GIVES(long long, llround) __ENCKE_GIVES(long long, llroundf)

__ENCKE_GIVES(float, __cosf) __ENCKE_GIVES(float, __sinf) __ENCKE_GIVES(float, __tanf)
__ENCKE_GIVES(float, __expf) __ENCKE_GIVES(float, __exp10f) __ENCKE_GIVES(float, __logf)
__ENCKE_GIVES(float, __log2f) __ENCKE_GIVES(float, __log10f) __ENCKE_GIVES(float, __powf)
__ENCKE_GIVES(float, __fdividef) __ENCKE_GIVES(float, fdividef) __ENCKE_GIVES(float, __saturatef)
__ENCKE_GIVES(float, __frsqrt_rn)
__ENCKE_ROUNDED(float, __fadd) __ENCKE_ROUNDED(float, __fsub) __ENCKE_ROUNDED(float, __fmul)
__ENCKE_ROUNDED(float, __fdiv) __ENCKE_ROUNDED(float, __fmaf) __ENCKE_ROUNDED(float, __frcp)
__ENCKE_ROUNDED(float, __fsqrt) __ENCKE_ROUNDED(double, __dadd) __ENCKE_ROUNDED(double, __dsub)
__ENCKE_ROUNDED(double, __dmul) __ENCKE_ROUNDED(double, __ddiv) __ENCKE_ROUNDED(double, __fma)
__ENCKE_ROUNDED(double, __drcp) __ENCKE_ROUNDED(double, __dsqrt)
__ENCKE_ROUNDED(int, __float2int) __ENCKE_ROUNDED(unsigned, __float2uint)
__ENCKE_ROUNDED(long long, __float2ll) __ENCKE_ROUNDED(int, __double2int)
__ENCKE_ROUNDED(long long, __double2ll) __ENCKE_ROUNDED(float, __double2float)
__ENCKE_ROUNDED(float, __int2float) __ENCKE_ROUNDED(float, __uint2float)
__ENCKE_ROUNDED(float, __ll2float) __ENCKE_ROUNDED(double, __ll2double)
__ENCKE_GIVES(int, __float_as_int) __ENCKE_GIVES(unsigned, __float_as_uint)
__ENCKE_GIVES(float, __int_as_float) __ENCKE_GIVES(float, __uint_as_float)
__ENCKE_GIVES(long long, __double_as_longlong) __ENCKE_GIVES(double, __longlong_as_double)
__ENCKE_GIVES(int, __double2hiint) __ENCKE_GIVES(int, __double2loint)
__ENCKE_GIVES(double, __hiloint2double)

__ENCKE_GIVES(int, __clz) __ENCKE_GIVES(int, __clzll) __ENCKE_GIVES(int, __ffs)
__ENCKE_GIVES(int, __ffsll) __ENCKE_GIVES(int, __popc) __ENCKE_GIVES(int, __popcll)
__ENCKE_GIVES(unsigned, __brev) __ENCKE_GIVES(unsigned long long, __brevll)
__ENCKE_GIVES(unsigned, __byte_perm) __ENCKE_GIVES(unsigned, __funnelshift_l)
__ENCKE_GIVES(unsigned, __funnelshift_r) __ENCKE_GIVES(int, __mul24)
__ENCKE_GIVES(unsigned, __umul24) __ENCKE_GIVES(int, __mulhi) __ENCKE_GIVES(unsigned, __umulhi)
__ENCKE_GIVES(long long, __mul64hi) __ENCKE_GIVES(unsigned long long, __umul64hi)
__ENCKE_GIVES(unsigned, __sad) __ENCKE_GIVES(unsigned, __usad) __ENCKE_GIVES(int, __dp4a)

#define __ENCKE_ATOMIC_IN(name) template <class T, class... A> __ENCKE_FN T name(T*, A...);
#define __ENCKE_ATOMIC(name) \
  __ENCKE_ATOMIC_IN(name) __ENCKE_ATOMIC_IN(name##_block) __ENCKE_ATOMIC_IN(name##_system)
__ENCKE_ATOMIC(atomicAdd) __ENCKE_ATOMIC(atomicSub) __ENCKE_ATOMIC(atomicExch)
__ENCKE_ATOMIC(atomicMin) __ENCKE_ATOMIC(atomicMax) __ENCKE_ATOMIC(atomicInc)
__ENCKE_ATOMIC(atomicDec) __ENCKE_ATOMIC(atomicCAS) __ENCKE_ATOMIC(atomicAnd)
__ENCKE_ATOMIC(atomicOr) __ENCKE_ATOMIC(atomicXor)

#define __ENCKE_LOAD(name) template <class T> __ENCKE_FN T name(const T*);
__ENCKE_LOAD(__ldg) __ENCKE_LOAD(__ldca) __ENCKE_LOAD(__ldcg) __ENCKE_LOAD(__ldcs)
__ENCKE_LOAD(__ldcv) __ENCKE_LOAD(__ldlu)
__ENCKE_GIVES(void, __stcg) __ENCKE_GIVES(void, __stcs) __ENCKE_GIVES(void, __stwb)
__ENCKE_GIVES(void, __stwt)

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
__ENCKE_GIVES(int, __syncthreads_count) __ENCKE_GIVES(int, __syncthreads_and)
__ENCKE_GIVES(int, __syncthreads_or) __ENCKE_GIVES(void, __threadfence)
__ENCKE_GIVES(void, __threadfence_block) __ENCKE_GIVES(void, __threadfence_system)

__ENCKE_GIVES(void, __trap) __ENCKE_GIVES(void, __nanosleep) __ENCKE_GIVES(clock_t, clock)
__ENCKE_GIVES(long long, clock64) __ENCKE_GIVES(int, printf) __ENCKE_GIVES(void*, malloc)
__ENCKE_GIVES(void, free) __ENCKE_GIVES(void, memset)
template <int = 0> __ENCKE_FN void memcpy(void*, const void*, size_t);

// Workers compile with -default-device, so a function needs no annotation.
#pragma clang force_cuda_host_device begin

#endif
