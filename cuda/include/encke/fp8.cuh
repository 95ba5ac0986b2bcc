// cuda_fp8.h. Its conversions have no bodies to port.
#pragma once

#include "half.cuh"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned int __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

#define __ENCKE_CONVERTS(name)                   \
  name() = default;                              \
  template <class T> __ENCKE_FN name(T);         \
  template <class T> __ENCKE_FN explicit operator T() const;
#define __ENCKE_FP8_TYPES(format)                                                         \
  struct __nv_fp8_##format {                                                              \
    __nv_fp8_storage_t __x;                                                               \
    __ENCKE_CONVERTS(__nv_fp8_##format)                                                   \
  };                                                                                      \
  struct __nv_fp8x2_##format {                                                            \
    __nv_fp8x2_storage_t __x;                                                             \
    __ENCKE_CONVERTS(__nv_fp8x2_##format)                                                 \
  };                                                                                      \
  struct __nv_fp8x4_##format {                                                            \
    __nv_fp8x4_storage_t __x;                                                             \
    __ENCKE_CONVERTS(__nv_fp8x4_##format)                                                 \
  };
__ENCKE_FP8_TYPES(e4m3) __ENCKE_FP8_TYPES(e5m2) __ENCKE_FP8_TYPES(e8m0)

__ENCKE_GIVES(__nv_fp8_storage_t, __nv_cvt_float_to_fp8)
__ENCKE_GIVES(__nv_fp8_storage_t, __nv_cvt_double_to_fp8)
__ENCKE_GIVES(__nv_fp8x2_storage_t, __nv_cvt_float2_to_fp8x2)
__ENCKE_GIVES(__nv_fp8x2_storage_t, __nv_cvt_double2_to_fp8x2)
