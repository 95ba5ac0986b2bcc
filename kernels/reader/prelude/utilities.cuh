// A stub for stdio.h, stdlib.h and the like, whose functions device code has without them.
#ifndef __ENCKE_UTILITIES
#define __ENCKE_UTILITIES

namespace std {
typedef unsigned long size_t;
typedef long ptrdiff_t;
using ::abs, ::labs, ::llabs, ::printf, ::malloc, ::free, ::memcpy, ::memset;
// NVRTC has these two built in.
template <class T> __ENCKE_FN constexpr T&& move(T& value) { return static_cast<T&&>(value); }
template <class T> __ENCKE_FN constexpr T&& forward(T& value) { return static_cast<T&&>(value); }
}  // namespace std

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647

#endif
