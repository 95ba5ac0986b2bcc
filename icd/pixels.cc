#include "icd/pixels.h"

#include <algorithm>
#include <cmath>

namespace encke::icd {
namespace {

// Rounds to the nearest, and a tie to even.
int64_t HalfBits(float value) {
  constexpr int64_t kInfinity = 0x7c00;
  constexpr int kLeastExponent = -14;
  constexpr int kFractionBits = 10;
  const int64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | kInfinity | 0x200;
  if (std::isinf(value)) return sign | kInfinity;
  const int exponent = value == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
  // The leading 1 of a normal number, and any carry from rounding, add to the exponent's field.
  const int64_t significand = std::llrint(std::ldexp(std::fabs(value), kFractionBits - exponent));
  return sign |
         std::min((int64_t{exponent - kLeastExponent} << kFractionBits) + significand, kInfinity);
}

template <typename T>
T Component(const void* colour, size_t position) {
  T value;
  std::memcpy(&value, static_cast<const char*>(colour) + position * sizeof value, sizeof value);
  return value;
}

// The channel's bytes are the low ones of the result.
int64_t ChannelBits(const cl_image_format& format, const void* colour, size_t position) {
  const cl_channel_type given = format.image_channel_data_type;
  if (given == CL_FLOAT) return Component<uint32_t>(colour, position);
  const auto fraction = Component<float>(colour, position);
  if (given == CL_HALF_FLOAT) return HalfBits(fraction);
  const schema::ChannelType& type = ChannelTypeOf(format);
  const bool is_signed = type.scalar.starts_with("int");
  const int64_t most = (int64_t{1} << (type.bytes * 8 - (is_signed ? 1 : 0))) - 1;
  const int64_t least = is_signed ? -most - 1 : 0;
  if (given == type.normalized) {
    const float scaled = std::isnan(fraction) ? 0 : fraction * static_cast<float>(most);
    return std::llrint(std::clamp(scaled, static_cast<float>(least), static_cast<float>(most)));
  }
  const int64_t whole = is_signed ? int64_t{Component<int32_t>(colour, position)}
                                  : int64_t{Component<uint32_t>(colour, position)};
  return std::clamp(whole, least, most);
}

}  // namespace

bool IsValidFormat(const cl_image_format& format) {
  const auto [order, type] = format;
  if (order < CL_R || order > CL_RGBx || type < CL_SNORM_INT8 || type > CL_FLOAT) return false;
  const bool packed =
      type == CL_UNORM_SHORT_565 || type == CL_UNORM_SHORT_555 || type == CL_UNORM_INT_101010;
  return packed == (order == CL_RGB || order == CL_RGBx);
}

const schema::ChannelType& ChannelTypeOf(const cl_image_format& format) {
  return *std::ranges::find_if(schema::kChannelTypes, [&](const schema::ChannelType& type) {
    return format.image_channel_data_type == type.plain ||
           format.image_channel_data_type == type.normalized;
  });
}

uint64_t PixelBytes(const cl_image_format& format) {
  return schema::ComponentsOf(format.image_channel_order).size() * ChannelTypeOf(format).bytes;
}

std::string PixelOf(const cl_image_format& format, const void* colour) {
  std::string pixel;
  for (const char component : schema::ComponentsOf(format.image_channel_order)) {
    const int64_t bits = ChannelBits(format, colour, std::string_view("rgba").find(component));
    pixel.append(reinterpret_cast<const char*>(&bits), ChannelTypeOf(format).bytes);
  }
  return pixel;
}

}  // namespace encke::icd
