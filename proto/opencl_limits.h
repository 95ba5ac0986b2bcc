// What workers find out about an OpenCL device for the OpenCL driver, and the images that both use.
#pragma once

#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace encke::schema {

inline constexpr char kEnckePlatform[] = "Encke";

// One of v1::OpenClLimits.values.
struct DeviceLimit {
  cl_device_info name;
  size_t size_bytes;
  // For a device that has no OpenCL: the least that OpenCL 1.2 allows, or else a usual value.
  uint64_t fallback;
};

inline constexpr DeviceLimit kDeviceLimits[] = {
    {CL_DEVICE_IMAGE2D_MAX_WIDTH, 8, 0},
    {CL_DEVICE_IMAGE2D_MAX_HEIGHT, 8, 0},
    {CL_DEVICE_IMAGE3D_MAX_WIDTH, 8, 0},
    {CL_DEVICE_IMAGE3D_MAX_HEIGHT, 8, 0},
    {CL_DEVICE_IMAGE3D_MAX_DEPTH, 8, 0},
    {CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, 8, 0},
    {CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, 8, 0},
    {CL_DEVICE_MAX_READ_IMAGE_ARGS, 4, 0},
    {CL_DEVICE_MAX_WRITE_IMAGE_ARGS, 4, 0},
    {CL_DEVICE_MAX_SAMPLERS, 4, 0},
    {CL_DEVICE_MAX_PARAMETER_SIZE, 8, 1024},
    {CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, 8, 65536},
    {CL_DEVICE_MAX_CONSTANT_ARGS, 4, 8},
    {CL_DEVICE_MEM_BASE_ADDR_ALIGN, 4, 1024},
    {CL_DEVICE_PRINTF_BUFFER_SIZE, 8, 1 << 20},
    {CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, 4, CL_READ_WRITE_CACHE},
    {CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, 4, 128},
    {CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, 8, 1 << 20},
    {CL_DEVICE_LOCAL_MEM_TYPE, 4, CL_LOCAL},
    {CL_DEVICE_ERROR_CORRECTION_SUPPORT, 4, CL_FALSE},
    {CL_DEVICE_SINGLE_FP_CONFIG, 8, CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE, 4, 1},
    {CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_INT, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE, 4, 1},
    {CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF, 4, 1}};

// As in v1::OpenClLimits.image_formats.
inline uint32_t PackFormat(const cl_image_format& format) {
  return format.image_channel_order << 16 | format.image_channel_data_type;
}

// A channel's type, as v1::Image and OpenCL name it. `normalized` is 0 if there is no such form.
struct ChannelType {
  std::string_view scalar;
  size_t bytes;
  cl_channel_type plain;
  cl_channel_type normalized;
};

inline constexpr ChannelType kChannelTypes[] = {{"float32", 4, CL_FLOAT, CL_FLOAT},
                                                {"float16", 2, CL_HALF_FLOAT, CL_HALF_FLOAT},
                                                {"uint8", 1, CL_UNSIGNED_INT8, CL_UNORM_INT8},
                                                {"uint16", 2, CL_UNSIGNED_INT16, CL_UNORM_INT16},
                                                {"uint32", 4, CL_UNSIGNED_INT32, 0},
                                                {"int8", 1, CL_SIGNED_INT8, CL_SNORM_INT8},
                                                {"int16", 2, CL_SIGNED_INT16, CL_SNORM_INT16},
                                                {"int32", 4, CL_SIGNED_INT32, 0}};

// In the order of v1::Sampler::Addressing.
inline constexpr std::array<cl_addressing_mode, 5> kAddressingModes = {
    CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP, CL_ADDRESS_REPEAT, CL_ADDRESS_MIRRORED_REPEAT,
    CL_ADDRESS_NONE};

struct ChannelOrder {
  cl_channel_order order;
  // For each channel in memory, which component of a colour it holds: one of "rgba".
  std::string_view components;
};

inline constexpr ChannelOrder kChannelOrders[] = {
    {CL_R, "r"},   {CL_A, "a"},       {CL_INTENSITY, "r"}, {CL_LUMINANCE, "r"}, {CL_RG, "rg"},
    {CL_RA, "ra"}, {CL_RGBA, "rgba"}, {CL_BGRA, "bgra"},   {CL_ARGB, "argb"}};

// Empty for an order that is not among those.
inline std::string_view ComponentsOf(cl_channel_order order) {
  const auto* found = std::ranges::find(kChannelOrders, order, &ChannelOrder::order);
  return found == std::end(kChannelOrders) ? "" : found->components;
}

inline bool IsSingleHalf(const cl_image_format& format) {
  return format.image_channel_data_type == CL_HALF_FLOAT &&
         ComponentsOf(format.image_channel_order).size() == 1;
}

}  // namespace encke::schema
