#include "executor/opencl/images.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/saturating.h"
#include "base/status.h"
#include "executor/failure.h"
#include "proto/opencl_limits.h"

namespace encke::opencl {
namespace {

constexpr std::array<size_t, 3> kOrigin = {0, 0, 0};

using schema::ChannelType;
using schema::kChannelTypes;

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
  return std::ranges::find(kChannelTypes, std::string_view(layout.scalar()), &ChannelType::scalar);
}

cl_channel_order OrderOf(const v1::Image& layout) {
  if (layout.channel_order() != 0) return layout.channel_order();
  return layout.channels() == 1 ? CL_R : (layout.channels() == 2 ? CL_RG : CL_RGBA);
}

std::string Making(const v1::Image& layout) {
  return absl::StrCat("making an image of ", absl::StrJoin(layout.extent(), "x"), " with ",
                      layout.channels(), " x ", layout.scalar());
}

}  // namespace

absl::Status Image::CheckLayout(const v1::Image& layout, uint64_t buffer_bytes) {
  const ChannelType* type = ChannelTypeOf(layout);
  if (type == std::end(kChannelTypes) || layout.extent_size() > 3 ||
      layout.extent_size() <= layout.layered() || buffer_bytes == 0 ||
      (layout.buffer_backed() && layout.extent_size() > 1)) {
    return executor::LaunchRefused(Making(layout), " is not possible");
  }
  uint64_t image_bytes = schema::ComponentsOf(OrderOf(layout)).size() * type->bytes;
  for (const uint64_t extent : layout.extent())
    image_bytes = SaturatingMultiply(image_bytes, extent);
  if (image_bytes == buffer_bytes) return absl::OkStatus();
  return executor::LaunchRefused(Making(layout), " takes other than its buffer's ", buffer_bytes,
                                 " bytes");
}

absl::StatusOr<Image> Image::Make(const Device& device, const v1::Image& layout,
                                  cl_mem_flags access) {
  const ChannelType* type = ChannelTypeOf(layout);
  Image image;
  std::ranges::copy(layout.extent(), image.region_.begin());
  const cl_image_format format = {OrderOf(layout),
                                  layout.normalized() ? type->normalized : type->plain};
  if (device.lacks_single_half_images && schema::IsSingleHalf(format)) {
    return executor::LaunchRefused(
        Making(layout),
        " is refused, since PoCL gets such images wrong; use float32 or 4 channels");
  }
  cl_image_desc description = DescriptionOf(layout);
  cl_int code = CL_SUCCESS;
  if (layout.buffer_backed()) {
    image.backing_bytes_ =
        layout.extent(0) * schema::ComponentsOf(OrderOf(layout)).size() * type->bytes;
    image.backing_.reset(clCreateBuffer(device.context.get(), CL_MEM_READ_WRITE,
                                        image.backing_bytes_, nullptr, &code));
    ENCKE_TRY(Check(code, Making(layout)));
    description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    description.buffer = image.backing_.get();
  }
  image.memory_.reset(
      clCreateImage(device.context.get(), access, &format, &description, nullptr, &code));
  ENCKE_TRY(Check(code, Making(layout)));
  return image;
}

absl::Status Image::FillFrom(cl_command_queue queue, cl_mem buffer, uint64_t offset) const {
  if (backing_) {
    return Check(clEnqueueCopyBuffer(queue, buffer, backing_.get(), offset, 0, backing_bytes_, 0,
                                     nullptr, nullptr),
                 "filling an image");
  }
  return Check(clEnqueueCopyBufferToImage(queue, buffer, handle(), offset, kOrigin.data(),
                                          region_.data(), 0, nullptr, nullptr),
               "filling an image");
}

absl::Status Image::CopyTo(cl_command_queue queue, cl_mem buffer, uint64_t offset) const {
  if (backing_) {
    return CheckRun(clEnqueueCopyBuffer(queue, backing_.get(), buffer, 0, offset, backing_bytes_, 0,
                                        nullptr, nullptr),
                    "reading an image");
  }
  return CheckRun(clEnqueueCopyImageToBuffer(queue, handle(), buffer, kOrigin.data(),
                                             region_.data(), offset, 0, nullptr, nullptr),
                  "reading an image");
}

absl::StatusOr<SamplerHandle> MakeSampler(const Device& device, const v1::Sampler& sampler) {
  if (!v1::Sampler::Addressing_IsValid(sampler.addressing())) {
    return executor::LaunchRefused("a sampler has an unknown way of addressing");
  }
  cl_int code = CL_SUCCESS;
  SamplerHandle made(clCreateSampler(
      device.context.get(), sampler.normalized(), schema::kAddressingModes.at(sampler.addressing()),
      sampler.linear() ? CL_FILTER_LINEAR : CL_FILTER_NEAREST, &code));
  ENCKE_TRY(Check(code, "making a sampler"));
  return made;
}

}  // namespace encke::opencl
