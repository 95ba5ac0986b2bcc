// What device code has without any header, apart from the C library.
#pragma once

#include "runtime_types.cuh"

extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
constexpr int warpSize = 32;

#include "integers.cuh"
#include "math.cuh"

// The pointer alone decides the type.
#define __ENCKE_ATOMIC(name, ...)                                  \
  template <class T> __ENCKE_FN T name(T*, __VA_ARGS__);           \
  template <class T> __ENCKE_FN T name##_block(T*, __VA_ARGS__);   \
  template <class T> __ENCKE_FN T name##_system(T*, __VA_ARGS__);
#define __ENCKE_UPDATE(name) __ENCKE_ATOMIC(name, __encke_operand<T>)
__ENCKE_UPDATE(atomicAdd) __ENCKE_UPDATE(atomicSub) __ENCKE_UPDATE(atomicExch)
__ENCKE_UPDATE(atomicMin) __ENCKE_UPDATE(atomicMax) __ENCKE_UPDATE(atomicInc)
__ENCKE_UPDATE(atomicDec) __ENCKE_UPDATE(atomicAnd) __ENCKE_UPDATE(atomicOr)
__ENCKE_UPDATE(atomicXor) __ENCKE_ATOMIC(atomicCAS, __encke_operand<T>, __encke_operand<T>)

#define __ENCKE_LOAD(name) template <class T> __ENCKE_FN T name(const T*);
__ENCKE_LOAD(__ldg) __ENCKE_LOAD(__ldca) __ENCKE_LOAD(__ldcg) __ENCKE_LOAD(__ldcs)
__ENCKE_LOAD(__ldcv) __ENCKE_LOAD(__ldlu)
#define __ENCKE_STORE(name) template <class T> __ENCKE_FN void name(T*, __encke_operand<T>);
__ENCKE_STORE(__stcg) __ENCKE_STORE(__stcs) __ENCKE_STORE(__stwb) __ENCKE_STORE(__stwt)

// Clang itself declares __syncthreads.
__ENCKE_TAKES(int, __syncthreads_count, int) __ENCKE_TAKES(int, __syncthreads_and, int)
__ENCKE_TAKES(int, __syncthreads_or, int) __ENCKE_GIVES(void, __threadfence)
__ENCKE_GIVES(void, __threadfence_block) __ENCKE_GIVES(void, __threadfence_system)
__ENCKE_GIVES(void, __trap) __ENCKE_GIVES(long long, clock64)
// CUDA lets it sleep for no time at all.
__ENCKE_DEFINE void __nanosleep(unsigned) {}
__ENCKE_GIVES(unsigned, __isGlobal) __ENCKE_GIVES(unsigned, __isShared)
__ENCKE_GIVES(unsigned, __isConstant) __ENCKE_GIVES(unsigned, __isLocal)
__ENCKE_GIVES(unsigned long, __cvta_generic_to_shared)
__ENCKE_GIVES(unsigned long, __cvta_generic_to_global)

#include "textures.cuh"
#include "warps.cuh"
