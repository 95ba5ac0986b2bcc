// The operations of a warp's 32 lanes. A port provides three, and the rest are built from those.
#pragma once

#include "qualifiers.cuh"

// In each, `mask` names the lanes that must take part. With a mask of 0, any may.
// Returns the word that the lane `source` gives, or 0 if that lane takes no part.
template <int = 0> __device__ unsigned __encke_shuffle(unsigned mask, unsigned word, unsigned source);
// Returns a bit for each lane that takes part and whose condition holds.
template <int = 0> __device__ unsigned __encke_ballot(unsigned mask, bool condition);
template <int = 0> __device__ void __syncwarp(unsigned mask = ~0u);

template <int = 0> __device__ unsigned __encke_thread_rank() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
template <int = 0> __device__ unsigned __encke_lane() { return __encke_thread_rank() & 31; }

template <class T> __device__ T __encke_from_lane(unsigned mask, T value, unsigned source) {
  if constexpr (__is_same(T, float)) {
    return __uint_as_float(__encke_shuffle(mask, __float_as_uint(value), source));
  } else if constexpr (__is_integral(T) && sizeof(T) <= 4) {
    return (T)__encke_shuffle(mask, (unsigned)value, source);
  } else {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, (const void*)&value, sizeof value);
    for (int i = 0; i < (int)sizeof words / 4; ++i) words[i] = __encke_shuffle(mask, words[i], source);
    __builtin_memcpy((void*)&value, words, sizeof value);
    return value;
  }
}

// `width` divides the warp into segments. A lane whose source is past its segment keeps its value.
template <class T> __device__ T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return __encke_from_lane(mask, value, (__encke_lane() & -width) | (source & (width - 1)));
}
template <class T> __device__ T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = __encke_lane(), step = delta & 31;
  return __encke_from_lane(mask, value, lane - step * ((lane & (width - 1)) >= step));
}
template <class T> __device__ T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = __encke_lane(), step = delta & 31;
  return __encke_from_lane(mask, value, lane + step * (lane + step <= (lane | (width - 1))));
}
template <class T> __device__ T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const unsigned lane = __encke_lane(), flip = bits & 31;
  return __encke_from_lane(mask, value, lane ^ flip * ((lane ^ flip) <= (lane | (width - 1))));
}

template <int = 0> __device__ unsigned __activemask() { return __encke_ballot(0, true); }
template <int = 0> __device__ unsigned __ballot_sync(unsigned mask, int condition) {
  return __encke_ballot(mask, condition) & mask;
}
template <int = 0> __device__ int __any_sync(unsigned mask, int condition) {
  return __ballot_sync(mask, condition) != 0;
}
template <int = 0> __device__ int __all_sync(unsigned mask, int condition) {
  return __ballot_sync(mask, !condition) == 0;
}
template <int = 0> __device__ int __uni_sync(unsigned mask, int condition) {
  const int any = __any_sync(mask, condition);
  return __all_sync(mask, condition) | !any;
}

// Values match if their bits do.
template <class T> __device__ unsigned __match_any_sync(unsigned mask, T value) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  unsigned same = mask;
  for (int at = 0; at < 8 * (int)sizeof value; ++at) {
    const unsigned own = bits >> (at & 63) & 1;
    same &= __ballot_sync(mask, own) ^ (own - 1);
  }
  return same & __ballot_sync(mask, true);
}
template <class T> __device__ unsigned __match_all_sync(unsigned mask, T value, int* all) {
  const unsigned same = __match_any_sync(mask, value);
  *all = same == __ballot_sync(mask, true);
  return *all ? mask : 0;
}

// Combines the values of the lanes in the mask, in order of lane, up to and including `last`.
template <class T, class Operation>
__device__ T __encke_fold(unsigned mask, T value, Operation operation, int last = 31) {
  const unsigned present = __ballot_sync(mask, true);
  const int first = __ffs(present) - 1;
  T result = __encke_from_lane(mask, value, first);
  for (int lane = 1; lane < 32; ++lane) {
    const T other = __encke_from_lane(mask, value, lane);
    if (lane > first && lane <= last && (present >> (lane & 31) & 1)) result = operation(result, other);
  }
  return result;
}
#define __ENCKE_REDUCTION(T, name, result)                                             \
  template <class U = T> __device__ T __reduce_##name##_sync(unsigned mask, T value) { \
    return __encke_fold(mask, U(value), [](U a, U b) -> U { return result; });         \
  }
__ENCKE_REDUCTION(int, add, 0u + a + b) __ENCKE_REDUCTION(unsigned, add, a + b)
__ENCKE_REDUCTION(int, min, a < b ? a : b) __ENCKE_REDUCTION(unsigned, min, a < b ? a : b)
__ENCKE_REDUCTION(int, max, a < b ? b : a) __ENCKE_REDUCTION(unsigned, max, a < b ? b : a)
__ENCKE_REDUCTION(unsigned, and, a & b) __ENCKE_REDUCTION(unsigned, or, a | b)
__ENCKE_REDUCTION(unsigned, xor, a ^ b)
