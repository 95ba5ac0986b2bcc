#include "executor/opencl/images.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "executor/failure.h"

namespace encke::opencl {
namespace {

constexpr std::array<size_t, 3> kOrigin = {0, 0, 0};

struct ChannelType {
  absl::string_view scalar;
  size_t bytes;
  cl_channel_type plain;
  cl_channel_type normalized;
};

constexpr ChannelType kChannelTypes[] = {{"float32", 4, CL_FLOAT, CL_FLOAT},
                                         {"float16", 2, CL_HALF_FLOAT, CL_HALF_FLOAT},
                                         {"uint8", 1, CL_UNSIGNED_INT8, CL_UNORM_INT8},
                                         {"uint16", 2, CL_UNSIGNED_INT16, CL_UNORM_INT16},
                                         {"uint32", 4, CL_UNSIGNED_INT32, 0},
                                         {"int8", 1, CL_SIGNED_INT8, CL_SNORM_INT8},
                                         {"int16", 2, CL_SIGNED_INT16, CL_SNORM_INT16},
                                         {"int32", 4, CL_SIGNED_INT32, 0}};

cl_image_desc DescriptionOf(const v1::Image& layout) {
  const int dimensions = layout.extent_size() - layout.layered();
  constexpr cl_mem_object_type kTypes[2][3] = {
      {CL_MEM_OBJECT_IMAGE1D, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D},
      {CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE2D_ARRAY}};
  cl_image_desc description{};
  description.image_type = kTypes[layout.layered()][dimensions - 1];
  description.image_width = layout.extent(0);
  if (dimensions > 1) description.image_height = layout.extent(1);
  if (dimensions > 2) description.image_depth = layout.extent(2);
  if (layout.layered()) description.image_array_size = layout.extent(dimensions);
  return description;
}

const ChannelType* ChannelTypeOf(const v1::Image& layout) {
  return std::ranges::find(kChannelTypes, layout.scalar(), &ChannelType::scalar);
}

std::string Making(const v1::Image& layout) {
  return absl::StrCat("making an image of ", absl::StrJoin(layout.extent(), "x"), " with ",
                      layout.channels(), " x ", layout.scalar());
}

}  // namespace

absl::Status Image::CheckLayout(const v1::Image& layout, uint64_t buffer_bytes) {
  const ChannelType* type = ChannelTypeOf(layout);
  if (type == std::end(kChannelTypes) || layout.extent_size() > 3 ||
      layout.extent_size() <= layout.layered() || buffer_bytes == 0) {
    return executor::LaunchRefused(Making(layout), " is not possible");
  }
  uint64_t image_bytes = layout.channels() * type->bytes;
  for (const uint64_t extent : layout.extent()) image_bytes *= extent;
  if (image_bytes == buffer_bytes) return absl::OkStatus();
  return executor::LaunchRefused(Making(layout), " takes other than its buffer's ", buffer_bytes,
                                 " bytes");
}

absl::StatusOr<Image> Image::Make(const Device& device, const v1::Image& layout,
                                  cl_mem_flags access) {
  const ChannelType* type = ChannelTypeOf(layout);
  Image image;
  std::ranges::copy(layout.extent(), image.region_.begin());
  const cl_channel_order order =
      layout.channels() == 1 ? CL_R : (layout.channels() == 2 ? CL_RG : CL_RGBA);
  const cl_image_format format = {order, layout.normalized() ? type->normalized : type->plain};
  const cl_image_desc description = DescriptionOf(layout);
  cl_int code = CL_SUCCESS;
  image.memory_.reset(
      clCreateImage(device.context.get(), access, &format, &description, nullptr, &code));
  ENCKE_TRY(Check(code, Making(layout)));
  return image;
}

absl::Status Image::FillFrom(cl_command_queue queue, cl_mem buffer, uint64_t offset) const {
  return Check(clEnqueueCopyBufferToImage(queue, buffer, handle(), offset, kOrigin.data(),
                                          region_.data(), 0, nullptr, nullptr),
               "filling an image");
}

absl::Status Image::CopyTo(cl_command_queue queue, cl_mem buffer, uint64_t offset) const {
  return CheckRun(clEnqueueCopyImageToBuffer(queue, handle(), buffer, kOrigin.data(),
                                             region_.data(), offset, 0, nullptr, nullptr),
                  "reading an image");
}

absl::StatusOr<SamplerHandle> MakeSampler(const Device& device, const v1::Sampler& sampler) {
  // In the order of Sampler.Addressing.
  constexpr std::array<cl_addressing_mode, 5> kModes = {
      CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP, CL_ADDRESS_REPEAT, CL_ADDRESS_MIRRORED_REPEAT,
      CL_ADDRESS_NONE};
  if (!v1::Sampler::Addressing_IsValid(sampler.addressing())) {
    return executor::LaunchRefused("a sampler has an unknown way of addressing");
  }
  cl_int code = CL_SUCCESS;
  SamplerHandle made(
      clCreateSampler(device.context.get(), sampler.normalized(), kModes.at(sampler.addressing()),
                      sampler.linear() ? CL_FILTER_LINEAR : CL_FILTER_NEAREST, &code));
  ENCKE_TRY(Check(code, "making a sampler"));
  return made;
}

}  // namespace encke::opencl
