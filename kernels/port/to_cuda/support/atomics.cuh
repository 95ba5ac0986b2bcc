// OpenCL's atomic functions, of which CUDA has most only for unsigned types.

//: unsigned_at
template <class T>
__device__ inline auto* unsigned_at(volatile T* p) {
  if constexpr (sizeof(T) == 4) {
    return (unsigned*)p;
  } else {
    return (unsigned long long*)p;
  }
}

//: ordered_at
__device__ inline int* ordered_at(volatile int* p) { return (int*)p; }
__device__ inline unsigned* ordered_at(volatile uint* p) { return (unsigned*)p; }
__device__ inline long long* ordered_at(volatile long* p) { return (long long*)p; }
__device__ inline unsigned long long* ordered_at(volatile ulong* p) {
  return (unsigned long long*)p;
}

//: atomic_add
template <class T>
__device__ inline T atomic_add(volatile T* p, T x) {
  return ::atomicAdd(cl::unsigned_at(p), x);
}

//: atomic_sub
template <class T>
__device__ inline T atomic_sub(volatile T* p, T x) {
  return ::atomicAdd(cl::unsigned_at(p), 0 - (ulong)x);
}

//: atomic_inc
template <class T>
__device__ inline T atomic_inc(volatile T* p) {
  return ::atomicAdd(cl::unsigned_at(p), 1);
}

//: atomic_dec
template <class T>
__device__ inline T atomic_dec(volatile T* p) {
  return cl::atomic_sub(p, (T)1);
}

//: atomic_xchg
template <class T>
__device__ inline T atomic_xchg(volatile T* p, T x) {
  return ::atomicExch(cl::unsigned_at(p), x);
}
__device__ inline float atomic_xchg(volatile float* p, float x) {
  return ::atomicExch((float*)p, x);
}

//: atomic_cmpxchg
template <class T>
__device__ inline T atomic_cmpxchg(volatile T* p, T expected, T x) {
  return ::atomicCAS(cl::unsigned_at(p), expected, x);
}

//: atomic_min
template <class T>
__device__ inline T atomic_min(volatile T* p, T x) {
  return ::atomicMin(cl::ordered_at(p), x);
}

//: atomic_max
template <class T>
__device__ inline T atomic_max(volatile T* p, T x) {
  return ::atomicMax(cl::ordered_at(p), x);
}

//: atomic_and
template <class T>
__device__ inline T atomic_and(volatile T* p, T x) {
  return ::atomicAnd(cl::unsigned_at(p), x);
}

//: atomic_or
template <class T>
__device__ inline T atomic_or(volatile T* p, T x) {
  return ::atomicOr(cl::unsigned_at(p), x);
}

//: atomic_xor
template <class T>
__device__ inline T atomic_xor(volatile T* p, T x) {
  return ::atomicXor(cl::unsigned_at(p), x);
}
