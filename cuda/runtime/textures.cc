#include "cuda/runtime/textures.h"

#include <bit>

#include "base/saturating.h"
#include "cuda/runtime/state.h"

namespace encke::cudart {
namespace {

// A kernel's other integers must not look like objects.
constexpr uint64_t kFirstTextureHandle = 0x7e87'0b1e'c700'0000;
constexpr size_t kMaxExtent = 1 << 28;

int ChannelsOf(const cudaChannelFormatDesc& format) {
  const int channels = format.w != 0 ? 4 : format.y != 0 ? 2 : 1;
  const bool alike = format.y == format.x * (channels > 1) && format.z == format.w &&
                     format.w == format.x * (channels > 2);
  const bool is_float = format.f == cudaChannelFormatKindFloat;
  Require(alike && format.f < cudaChannelFormatKindNone &&
              (format.x == 32 || format.x == 16 || (format.x == 8 && !is_float)),
          cudaErrorInvalidChannelDescriptor);
  return channels;
}

Texture TextureOn(const cudaArray& memory, size_t row_pitch) {
  const int channels = ChannelsOf(memory.format);
  Require(memory.extent.width <= kMaxExtent && memory.rows() <= kMaxExtent &&
          row_pitch >= memory.row_bytes() && row_pitch <= UINT32_MAX);
  // All of its texels must exist, since a kernel may read any.
  const size_t size_bytes = (memory.rows() * memory.slices() - 1) * row_pitch + memory.row_bytes();
  if (!State::Get().host.KindOf(memory.data)) State::Get().device.View(memory.data, size_bytes);
  return {memory.data,
          {.extent = {static_cast<int>(memory.extent.width), static_cast<int>(memory.rows()),
                      static_cast<int>(memory.slices())},
           .row_pitch = static_cast<unsigned>(row_pitch),
           .kind = memory.format.f,
           .channel_bytes = memory.format.x / 8,
           .channels = channels}};
}

Texture TextureOn(const cudaResourceDesc* resource) {
  Require(resource != nullptr);
  if (resource->resType == cudaResourceTypeArray) {
    const cudaArray& array = ArrayOf(resource->res.array.array);
    return TextureOn(array, array.row_bytes());
  }
  if (resource->resType == cudaResourceTypePitch2D) {
    const auto& [data, format, width, height, pitch] = resource->res.pitch2D;
    Require(width > 0 && height > 0);
    return TextureOn({static_cast<char*>(data), format, {width, height}}, pitch);
  }
  const auto& [data, format, size_bytes] = resource->res.linear;
  Require(resource->resType == cudaResourceTypeLinear);
  const size_t width = size_bytes / ChannelsOf(format) / (format.x / 8);
  Require(width > 0);
  const cudaArray row{static_cast<char*>(data), format, {width}};
  return TextureOn(row, row.row_bytes());
}

void SetSampling(const cudaTextureDesc& sampling, __encke_texture& layout) {
  const bool holds_floats = layout.kind == cudaChannelFormatKindFloat;
  layout.normalized_values = sampling.readMode == cudaReadModeNormalizedFloat && !holds_floats;
  Require(!layout.normalized_values || layout.channel_bytes < 4, cudaErrorInvalidNormSetting);
  const bool gives_floats = holds_floats || layout.normalized_values;
  layout.filters = sampling.filterMode == cudaFilterModeLinear;
  Require(gives_floats || !layout.filters, cudaErrorInvalidFilterSetting);
  layout.normalized_coordinates = sampling.normalizedCoords;
  for (int axis = 0; axis < 3; ++axis) {
    // Only normalized coordinates wrap or mirror.
    const cudaTextureAddressMode mode = sampling.addressMode[axis];
    const bool applies = sampling.normalizedCoords != 0 || mode == cudaAddressModeBorder;
    layout.address_modes[axis] = applies ? mode : cudaAddressModeClamp;
  }
  for (int channel = 0; channel < 4; ++channel) {
    const float color = sampling.borderColor[channel];
    layout.border[channel] = gives_floats ? color : std::bit_cast<float>(static_cast<int>(color));
  }
}

uint64_t Keep(Texture texture) {
  static uint64_t made = 0;
  texture.layout.handle = kFirstTextureHandle + ++made;
  State::Get().textures[texture.layout.handle] = texture;
  return texture.layout.handle;
}

}  // namespace

const cudaArray& ArrayOf(cudaArray_const_t handle) {
  Require(State::Get().arrays.contains(handle), cudaErrorInvalidResourceHandle);
  return *handle;
}

}  // namespace encke::cudart

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
  return Api([&] {
    Require(array != nullptr && format != nullptr && extent.width > 0 &&
            std::max({extent.width, extent.height, extent.depth}) <= kMaxExtent);
    ChannelsOf(*format);
    auto made = std::make_unique<cudaArray>(cudaArray{nullptr, *format, extent, flags});
    made->data = State::Get().device.Allocate(
        encke::SaturatingMultiply(made->row_bytes(), made->rows() * made->slices()));
    *array = made.get();
    State::Get().arrays[*array] = std::move(made);
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, format, {width, height}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return Api([&] {
    if (array == nullptr) return;
    State::Get().device.Free(ArrayOf(array).data);
    State::Get().arrays.erase(array);
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags,
                             cudaArray_t array) {
  return Api([&] {
    const cudaArray& found = ArrayOf(array);
    if (format != nullptr) *format = found.format;
    if (extent != nullptr) *extent = found.extent;
    if (flags != nullptr) *flags = found.flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
  return Api([&] { Store(format, ArrayOf(array).format); });
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling,
                                    const cudaResourceViewDesc* view) {
  return Api([&] {
    Require(sampling != nullptr && view == nullptr);
    Texture made = TextureOn(resource);
    cudaTextureDesc wanted = *sampling;
    // Linear memory is only fetched by index.
    if (resource->resType == cudaResourceTypeLinear) wanted.filterMode = cudaFilterModePoint;
    SetSampling(wanted, made.layout);
    Store(texture, Keep(made));
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface,
                                    const cudaResourceDesc* resource) {
  return Api([&] { Store(surface, Keep(TextureOn(resource))); });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
  return Api([&] { Require(texture == 0 || State::Get().textures.erase(texture) > 0); });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
  return cudaDestroyTextureObject(surface);
}
