// CUDA's qualifiers, and the macros with which the other headers here declare functions.
//
// These headers stand in for the toolkit's in three places: in the reader, which defines
// __CUDACC_RTC__ and has no C library; in both passes of `encke cc`; and in plain C and C++.
//
// They may accept more than CUDA does. But where CUDA accepts a call, they must convert its
// arguments and result as CUDA does, since a port is made from them and from any body that they
// have. A function without a body is translated by its name. A pointer that a function only reads
// must be const, and the fields of every struct that a kernel can take must have CUDA's layout.
#pragma once

#ifdef __CUDACC__
#ifdef __CUDACC_RTC__
// In the reader every function may run on the device, which Clang's own attribute forbids.
#define __global__ __attribute__((annotate("kernel")))
#else
#define __global__ __attribute__((global))
#endif
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((device, annotate("managed")))
#define __ENCKE_FN __attribute__((host, device))
#else
#define __global__
#define __device__
#define __host__
#define __shared__
#define __constant__
#define __managed__
#define __ENCKE_FN
#endif

#define __forceinline__ __inline__
#define __inline_hint__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(count)
#define __grid_constant__
#define __device_builtin__
#define CUDARTAPI
#define CUDART_CB

// Ends a function that a port translates by its name, and that the host can call too.
#ifdef __CUDA_ARCH__
#define __ENCKE_ON_HOST(...) ;
#else
#define __ENCKE_ON_HOST(...) { __VA_ARGS__; }
#endif

#ifdef __cplusplus
// Functions are templates, so that a user's own function of the same name is an overload and wins.
#define __ENCKE_DEFINE template <int = 0> __ENCKE_FN
#define __ENCKE_TAKES(T, name, ...) __ENCKE_DEFINE T name(__VA_ARGS__);
// Declares a function that accepts any arguments. Use it only where no port depends on their types.
#define __ENCKE_GIVES(T, name) template <int = 0, class... A> __ENCKE_FN T name(A...);
#define __ENCKE_ROUNDED(T, name, ...)                                                 \
  __ENCKE_TAKES(T, name##_rn, __VA_ARGS__) __ENCKE_TAKES(T, name##_rz, __VA_ARGS__)   \
  __ENCKE_TAKES(T, name##_ru, __VA_ARGS__) __ENCKE_TAKES(T, name##_rd, __VA_ARGS__)

extern "C++" {
template <bool, class T> struct __encke_if {};
template <class T> struct __encke_if<true, T> { typedef T type; };
#define __ENCKE_IF(condition, T) typename __encke_if<(condition), T>::type
// The type of a sum of values of the types A.
#define __ENCKE_SUM decltype(+(A() + ...))
// A parameter of this type takes no part in deducing T.
template <class T> using __encke_operand = __ENCKE_IF(true, T);

template <class To, class From> __ENCKE_FN To __encke_bits_as(From value) {
  To result;
  __builtin_memcpy((void*)&result, (const void*)&value, sizeof result);
  return result;
}
}
#endif
