// Enough of CUDA for a host's compiler to build a port, which the driver's test double then runs.
// The threads of a block are coroutines that take turns at each barrier.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

struct Triple {
  unsigned x, y, z;
};
static Triple threadIdx, blockIdx, blockDim, gridDim;

static ucontext_t scheduler;
static struct {
  ucontext_t context;
  bool ended;
  char stack[1 << 17];
} threads[1024], *running;

inline void __syncthreads() { swapcontext(&running->context, &scheduler); }
inline void __threadfence() {}
inline void __threadfence_block() {}

#define ATOMIC(name, value)                 \
  template <class T>                        \
  T name(T* p, std::type_identity_t<T> x) { \
    return std::exchange(*p, value);        \
  }
ATOMIC(atomicAdd, *p + x)
ATOMIC(atomicExch, x)
ATOMIC(atomicMin, x < *p ? x : *p)
ATOMIC(atomicMax, x > *p ? x : *p)
ATOMIC(atomicAnd, x&* p)
ATOMIC(atomicOr, x | *p)
ATOMIC(atomicXor, x ^ *p)
template <class T>
T atomicCAS(T* p, std::type_identity_t<T> expected, std::type_identity_t<T> x) {
  return std::exchange(*p, *p == expected ? x : *p);
}

inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrt(float x) { return 1 / sqrtf(x); }
#define rsqrtf(x) rsqrt(float(x))
#define sinpi(x) sin(M_PI*(x))
#define cospi(x) cos(M_PI*(x))
#define sinpif sinpi
#define cospif cospi
inline float __fdividef(float a, float b) { return a / b; }
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __exp10f exp10f
#define __log2f log2f
#define __log10f log10f

template <class... Parameters>
void RunGrid(void (*kernel)(Parameters...), const unsigned* sizes, void** arguments) {
  static void (*function)(Parameters...) = kernel;
  static void** values = arguments;
  void (*thread_main)() = [] {
    []<size_t... I>(std::index_sequence<I...>) { function(*(Parameters*)values[I]...); }
    (std::index_sequence_for<Parameters...>());
    running->ended = true;
  };
  const auto place = [](unsigned i, Triple size) {
    return Triple{i % size.x, i / size.x % size.y, i / size.x / size.y};
  };
  gridDim = {sizes[0], sizes[1], sizes[2]};
  blockDim = {sizes[3], sizes[4], sizes[5]};
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; ++block) {
    blockIdx = place(block, gridDim);
    for (running = threads; running < threads + count; ++running) {
      getcontext(&running->context);
      running->context.uc_stack = {running->stack, 0, sizeof running->stack};
      running->context.uc_link = &scheduler;
      running->ended = false;
      makecontext(&running->context, thread_main, 0);
    }
    while (!threads[0].ended) {
      for (running = threads; running < threads + count; ++running) {
        threadIdx = place(running - threads, blockDim);
        swapcontext(&scheduler, &running->context);
        // A barrier that only some threads reach.
        if (running->ended != threads[0].ended) abort();
      }
    }
  }
}
