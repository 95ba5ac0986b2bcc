// Texture and surface objects, by the formulas in the CUDA programming guide. OpenCL's samplers
// cannot express them: they have one address mode for all axes, and filter to no stated precision.
#pragma once

#include "texture_layout.cuh"

// A port provides these, for the objects among the kernel's arguments.
template <int = 0> __device__ __encke_texture __encke_layout_of(unsigned long long handle);
template <int = 0> __device__ const unsigned char* __encke_texels_of(unsigned long long handle);
template <int = 0> __device__ unsigned char* __encke_surface_of(unsigned long long handle);

template <class T> struct __encke_sampler {
  typedef typename __encke_channel<T>::type Channel;
  static constexpr int kChannels = sizeof(T) / sizeof(Channel);

  __encke_texture layout;
  const unsigned char* texels;

  __device__ explicit __encke_sampler(unsigned long long handle)
      : layout(__encke_layout_of(handle)), texels(__encke_texels_of(handle)) {
    if (layout.handle == 0) __trap();
  }

  // Returns -1 for the border.
  __device__ int Addressed(int axis, int index) const {
    const int size = layout.extent[axis], mode = layout.address_modes[axis];
    if ((unsigned)index < (unsigned)size) return index;
    if (mode == cudaAddressModeBorder || size == 0) return -1;
    if (mode == cudaAddressModeClamp) return index < 0 ? 0 : size - 1;
    const int period = mode == cudaAddressModeWrap ? size : 2 * size;
    const int within = (index % period + period) % period;
    return within < size ? within : period - 1 - within;
  }

  // The 32 bits that the hardware gives for a channel: a float's, or an integer's.
  __device__ unsigned Word(int x, int y, int z, int channel) const {
    if (channel >= layout.channels) return 0;
    if ((x | y | z) < 0) return __float_as_uint(layout.border[channel]);
    const unsigned char* at = texels + ((long)z * layout.extent[1] + y) * layout.row_pitch +
                              ((long)x * layout.channels + channel) * layout.channel_bytes;
    if (layout.channel_bytes == 4) return *(const unsigned*)at;
    const bool wide = layout.channel_bytes == 2, is_signed = layout.kind == cudaChannelFormatKindSigned;
    const int bits = wide ? *(const unsigned short*)at : *at;
    if (layout.kind == cudaChannelFormatKindFloat) return __float_as_uint(__encke_from_half(bits));
    const int value = !is_signed ? bits : wide ? (short)bits : (signed char)bits;
    if (!layout.normalized_values) return value;
    return __float_as_uint(fmaxf(value / (float)((wide ? 65535 : 255) >> is_signed), -1));
  }

  static __device__ Channel FromWord(unsigned word) {
    if constexpr (__is_same(Channel, float)) return __uint_as_float(word);
    else return (Channel)word;
  }

  __device__ T Texel(int x, int y, int z) const {
    T result;
    for (int i = 0; i < kChannels; ++i) ((Channel*)&result)[i] = FromWord(Word(x, y, z, i));
    return result;
  }

  // The texels on both sides of a coordinate, and the weight of the second, which has 8 bits.
  struct Span {
    int first, second;
    float weight;
  };
  __device__ Span Around(int axis, float at, bool filters) const {
    if (layout.normalized_coordinates) at *= layout.extent[axis];
    if (filters) at -= 0.5f;
    const float whole = floorf(at);
    const int index = __float2int_rz(fminf(whole, 2e9f));
    const int first = Addressed(axis, index);
    if (!filters) return {first, first, 0};
    return {first, Addressed(axis, index + 1), rintf((at - whole) * 256) / 256};
  }
  __device__ Span Around(int axis, float at) const { return Around(axis, at, layout.filters); }
  __device__ Span Layer(int layer) const {
    const int index = max(0, min(layer, layout.extent[2] - 1));
    return {index, index, 0};
  }

  static __device__ float Mix(float first, float second, float weight) {
    return weight == 0 ? first : (1 - weight) * first + weight * second;
  }
  __device__ float Row(Span x, int y, int z, int channel) const {
    return Mix(__uint_as_float(Word(x.first, y, z, channel)),
               __uint_as_float(Word(x.second, y, z, channel)), x.weight);
  }
  __device__ float Slice(Span x, Span y, int z, int channel) const {
    const float first = Row(x, y.first, z, channel);
    return y.weight == 0 ? first : Mix(first, Row(x, y.second, z, channel), y.weight);
  }
  __device__ T Sample(Span x, Span y, Span z) const {
    if (!__is_same(Channel, float) || !layout.filters) return Texel(x.first, y.first, z.first);
    T result;
    for (int i = 0; i < kChannels; ++i) {
      const float first = Slice(x, y, z.first, i);
      ((Channel*)&result)[i] = z.weight == 0 ? first : Mix(first, Slice(x, y, z.second, i), z.weight);
    }
    return result;
  }

  __device__ T Cube(float x, float y, float z, int layer) {
    const float a = fabsf(x), b = fabsf(y), c = fabsf(z);
    const int axis = a > b && a > c ? 0 : b > c ? 1 : 2;
    const float major = axis == 0 ? x : axis == 1 ? y : z;
    const float s = (axis == 0 ? -z : x) / (axis == 1 ? b : major);
    const float t = axis == 1 ? z / major : -y / fabsf(major);
    layout.normalized_coordinates = true;
    layout.address_modes[0] = layout.address_modes[1] = cudaAddressModeClamp;
    return Sample(Around(0, (s + 1) / 2), Around(1, (t + 1) / 2), Layer(6 * layer + 2 * axis + (major < 0)));
  }

  // One channel of the four texels that a filter would mix.
  __device__ T Gather(float at_x, float at_y, int channel) const {
    const Span x = Around(0, at_x, true), y = Around(1, at_y, true);
    return {FromWord(Word(x.first, y.second, 0, channel)), FromWord(Word(x.second, y.second, 0, channel)),
            FromWord(Word(x.second, y.first, 0, channel)), FromWord(Word(x.first, y.first, 0, channel))};
  }
};

// Each also has a form that returns through a pointer.
#define __ENCKE_FETCH(name, result, ...)                                                    \
  template <class T> __device__ T name(cudaTextureObject_t texture, __VA_ARGS__) {          \
    __encke_sampler<T> s(texture);                                                          \
    return result;                                                                          \
  }                                                                                         \
  template <class T, class... A> __device__ void name(T* to, cudaTextureObject_t texture, A... at) { \
    *to = name<T>(texture, at...);                                                          \
  }
__ENCKE_FETCH(tex1Dfetch, (unsigned)x < (unsigned)s.layout.extent[0] ? s.Texel(x, 0, 0) : T(), int x)
__ENCKE_FETCH(tex1D, s.Sample(s.Around(0, x), {}, {}), float x)
__ENCKE_FETCH(tex2D, s.Sample(s.Around(0, x), s.Around(1, y), {}), float x, float y)
__ENCKE_FETCH(tex3D, s.Sample(s.Around(0, x), s.Around(1, y), s.Around(2, z)), float x, float y, float z)
__ENCKE_FETCH(tex1DLayered, s.Sample(s.Around(0, x), {}, s.Layer(layer)), float x, int layer)
__ENCKE_FETCH(tex2DLayered, s.Sample(s.Around(0, x), s.Around(1, y), s.Layer(layer)), float x, float y, int layer)
__ENCKE_FETCH(texCubemap, s.Cube(x, y, z, 0), float x, float y, float z)
__ENCKE_FETCH(texCubemapLayered, s.Cube(x, y, z, layer), float x, float y, float z, int layer)
__ENCKE_FETCH(tex2Dgather, s.Gather(x, y, channel), float x, float y, int channel = 0)

#define __ENCKE_MIPMAPPED(name)                                       \
  template <class T, class... A> __device__ T name##Lod(A...);        \
  template <class T, class... A> __device__ T name##Grad(A...);
__ENCKE_MIPMAPPED(tex1D) __ENCKE_MIPMAPPED(tex2D) __ENCKE_MIPMAPPED(tex3D) __ENCKE_MIPMAPPED(texCubemap)
__ENCKE_MIPMAPPED(tex1DLayered) __ENCKE_MIPMAPPED(tex2DLayered)

// Returns the offset of a value in a surface, whose x counts bytes, or -1 if it is left out.
template <class T>
__device__ long __encke_in_surface(cudaSurfaceObject_t surface, int x, int y, int z, cudaSurfaceBoundaryMode mode) {
  const __encke_texture layout = __encke_layout_of(surface);
  const int last_x = layout.extent[0] * layout.channels * layout.channel_bytes - (int)sizeof(T);
  const int column = max(0, min(x, last_x)), row = max(0, min(y, layout.extent[1] - 1));
  const int slice = max(0, min(z, layout.extent[2] - 1));
  const bool inside = column == x && row == y && slice == z;
  if (last_x < 0 || (!inside && mode == cudaBoundaryModeTrap)) __trap();
  if (last_x < 0 || (!inside && mode != cudaBoundaryModeClamp)) return -1;
  return ((long)slice * layout.extent[1] + row) * layout.row_pitch + column;
}
#define __ENCKE_SURFACE(name, y_, z_, ...)                                                         \
  template <class T> __device__ void name##write(T value, cudaSurfaceObject_t surface, __VA_ARGS__, \
                                                 cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) { \
    const long at = __encke_in_surface<T>(surface, x, y_, z_, mode);                               \
    if (at >= 0) *(T*)(__encke_surface_of(surface) + at) = value;                                  \
  }                                                                                                \
  template <class T> __device__ T name##read(cudaSurfaceObject_t surface, __VA_ARGS__,             \
                                             cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) { \
    const long at = __encke_in_surface<T>(surface, x, y_, z_, mode);                               \
    return at >= 0 ? T(*(const T*)(__encke_texels_of(surface) + at)) : T();                        \
  }                                                                                                \
  template <class T, class... A> __device__ void name##read(T* to, cudaSurfaceObject_t surface, A... at) { \
    *to = name##read<T>(surface, at...);                                                           \
  }
__ENCKE_SURFACE(surf1D, 0, 0, int x) __ENCKE_SURFACE(surf2D, y, 0, int x, int y)
__ENCKE_SURFACE(surf3D, y, z, int x, int y, int z) __ENCKE_SURFACE(surf1DLayered, 0, layer, int x, int layer)
__ENCKE_SURFACE(surf2DLayered, y, layer, int x, int y, int layer)
