// The integer intrinsics, and those on the 2 or 4 lanes of a word.
#pragma once

#include "vectors.cuh"

#define __ENCKE_ULL unsigned long long
__ENCKE_TAKES(int, __clz, int) __ENCKE_TAKES(int, __clzll, long long)
__ENCKE_TAKES(int, __ffs, int) __ENCKE_TAKES(int, __ffsll, long long)
__ENCKE_TAKES(int, __popc, unsigned) __ENCKE_TAKES(int, __popcll, __ENCKE_ULL)
__ENCKE_TAKES(unsigned, __brev, unsigned) __ENCKE_TAKES(__ENCKE_ULL, __brevll, __ENCKE_ULL)
#define __ENCKE_OF_WORDS(name) __ENCKE_TAKES(unsigned, name, unsigned, unsigned, unsigned)
__ENCKE_OF_WORDS(__byte_perm) __ENCKE_OF_WORDS(__funnelshift_l) __ENCKE_OF_WORDS(__funnelshift_r)
__ENCKE_DEFINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned count) {
  return count < 32 ? __funnelshift_l(low, high, count) : low;
}
__ENCKE_DEFINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned count) {
  return count < 32 ? __funnelshift_r(low, high, count) : high;
}
__ENCKE_TAKES(int, __mul24, int, int) __ENCKE_TAKES(unsigned, __umul24, unsigned, unsigned)
__ENCKE_TAKES(int, __mulhi, int, int) __ENCKE_TAKES(unsigned, __umulhi, unsigned, unsigned)
__ENCKE_TAKES(long long, __mul64hi, long long, long long)
__ENCKE_TAKES(__ENCKE_ULL, __umul64hi, __ENCKE_ULL, __ENCKE_ULL)
__ENCKE_TAKES(unsigned, __sad, int, int, unsigned)
__ENCKE_TAKES(unsigned, __usad, unsigned, unsigned, unsigned)
__ENCKE_TAKES(int, __hadd, int, int) __ENCKE_TAKES(unsigned, __uhadd, unsigned, unsigned)
__ENCKE_TAKES(int, __rhadd, int, int) __ENCKE_TAKES(unsigned, __urhadd, unsigned, unsigned)
__ENCKE_TAKES(int, __dp4a, int, int, int) __ENCKE_OF_WORDS(__dp4a)

// The position of the `offset`th set bit, counted up from `base`, or down if it is negative.
__ENCKE_DEFINE unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return mask >> base & 1 ? base : ~0u;
  int left = offset < 0 ? -offset : offset;
  for (unsigned at = base; at < 32; at += offset < 0 ? -1 : 1) {
    if ((mask >> at & 1) && --left == 0) return at;
  }
  return ~0u;
}

#define __ENCKE_DOT_PRODUCTS(T, u)                                                               \
  __ENCKE_DEFINE T __dp4a(u##char4 a, u##char4 b, T c) {                                         \
    return __dp4a(__encke_bits_as<T>(a), __encke_bits_as<T>(b), c);                              \
  }                                                                                              \
  __ENCKE_DEFINE T __dp2a_lo(u##short2 a, u##char4 b, T c) { return 0u + c + a.x * b.x + a.y * b.y; } \
  __ENCKE_DEFINE T __dp2a_hi(u##short2 a, u##char4 b, T c) { return 0u + c + a.x * b.z + a.y * b.w; } \
  __ENCKE_DEFINE T __dp2a_lo(T a, T b, T c) {                                                    \
    return __dp2a_lo(__encke_bits_as<u##short2>(a), __encke_bits_as<u##char4>(b), c);            \
  }                                                                                              \
  __ENCKE_DEFINE T __dp2a_hi(T a, T b, T c) {                                                    \
    return __dp2a_hi(__encke_bits_as<u##short2>(a), __encke_bits_as<u##char4>(b), c);            \
  }
__ENCKE_DOT_PRODUCTS(int, ) __ENCKE_DOT_PRODUCTS(unsigned, u)

// Applies `operation` to each pair of lanes of the type L, and packs the results.
template <class L, class Operation>
__ENCKE_FN unsigned __encke_by_lane(unsigned a, unsigned b, Operation operation) {
  unsigned packed = 0;
  for (int at = 0; at < 32; at += 8 * (int)sizeof(L)) {
    const unsigned lane = operation((L)(a >> (at & 31)), (L)(b >> (at & 31)));
    packed |= (lane & (sizeof(L) == 1 ? 0xffu : 0xffffu)) << (at & 31);
  }
  return packed;
}
template <class L> __ENCKE_FN int __encke_saturated(int value) {
  const int most = (1 << (8 * sizeof(L) - ((L)-1 < 0))) - 1, least = (L)-1 < 0 ? -most - 1 : 0;
  return value < least ? least : value > most ? most : value;
}

// The lane's type is a parameter of the template, so that the body is checked only if it is used.
#define __ENCKE_LANES(name, Lane, result)                                                   \
  template <class L = Lane> __ENCKE_FN unsigned name(unsigned p, unsigned q) {              \
    return __encke_by_lane<L>(p, q, [](L a, L b) { return result; });                       \
  }
#define __ENCKE_SIGNED(name, result) \
  __ENCKE_LANES(name##2, short, result) __ENCKE_LANES(name##4, signed char, result)
#define __ENCKE_UNSIGNED(name, result) \
  __ENCKE_LANES(name##2, unsigned short, result) __ENCKE_LANES(name##4, unsigned char, result)
#define __ENCKE_EITHER(name, result) __ENCKE_SIGNED(name##s, result) __ENCKE_UNSIGNED(name##u, result)
#define __ENCKE_COMPARISON(family, name, sign) \
  family(__vcmp##name, -(a sign b)) family(__vset##name, +(a sign b))
__ENCKE_UNSIGNED(__vadd, a + b) __ENCKE_UNSIGNED(__vsub, a - b)
__ENCKE_SIGNED(__vaddss, __encke_saturated<L>(a + b)) __ENCKE_UNSIGNED(__vaddus, __encke_saturated<L>(a + b))
__ENCKE_SIGNED(__vsubss, __encke_saturated<L>(a - b)) __ENCKE_UNSIGNED(__vsubus, __encke_saturated<L>(a - b))
__ENCKE_EITHER(__vavg, (a + b + (a + b >= 0)) >> 1) __ENCKE_UNSIGNED(__vhaddu, (a + b) >> 1)
__ENCKE_EITHER(__vabsdiff, a < b ? b - a : a - b)
__ENCKE_EITHER(__vmax, a < b ? b : a) __ENCKE_EITHER(__vmin, a < b ? a : b)
__ENCKE_COMPARISON(__ENCKE_UNSIGNED, eq, ==) __ENCKE_COMPARISON(__ENCKE_UNSIGNED, ne, !=)
__ENCKE_COMPARISON(__ENCKE_EITHER, lt, <) __ENCKE_COMPARISON(__ENCKE_EITHER, le, <=)
__ENCKE_COMPARISON(__ENCKE_EITHER, gt, >) __ENCKE_COMPARISON(__ENCKE_EITHER, ge, >=)

#define __ENCKE_DERIVED(n, sum)                                                                 \
  __ENCKE_DEFINE unsigned __vneg##n(unsigned a) { return __vsub##n(0, a); }                     \
  __ENCKE_DEFINE unsigned __vnegss##n(unsigned a) { return __vsubss##n(0, a); }                 \
  __ENCKE_DEFINE unsigned __vabs##n(unsigned a) { return __vabsdiffs##n(a, 0); }                \
  __ENCKE_DEFINE unsigned __vabsss##n(unsigned a) { return __vmaxs##n(a, __vnegss##n(a)); }     \
  __ENCKE_DEFINE unsigned __vsads##n(unsigned a, unsigned b) { return sum(__vabsdiffs##n(a, b), 0x01010101u, 0u); } \
  __ENCKE_DEFINE unsigned __vsadu##n(unsigned a, unsigned b) { return sum(__vabsdiffu##n(a, b), 0x01010101u, 0u); }
__ENCKE_DERIVED(2, __dp2a_lo) __ENCKE_DERIVED(4, __dp4a)
