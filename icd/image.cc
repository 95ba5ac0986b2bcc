#include "icd/image.h"

#include <algorithm>

#include "base/saturating.h"
#include "icd/pixels.h"
#include "icd/pool.h"

namespace encke::icd {
namespace {

// An image's extent in one dimension, and the query that gives its limit.
struct Dimension {
  size_t extent;
  cl_device_info limit;
};

std::vector<Dimension> DimensionsOf(const cl_image_desc& image) {
  const Dimension width = {image.image_width, CL_DEVICE_IMAGE2D_MAX_WIDTH};
  const Dimension height = {image.image_height, CL_DEVICE_IMAGE2D_MAX_HEIGHT};
  const Dimension layers = {image.image_array_size, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE};
  switch (image.image_type) {
    case CL_MEM_OBJECT_IMAGE1D:
      return {width};
    case CL_MEM_OBJECT_IMAGE1D_BUFFER:
      return {{image.image_width, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE}};
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
      return {width, layers};
    case CL_MEM_OBJECT_IMAGE2D:
      return {width, height};
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
      return {width, height, layers};
    case CL_MEM_OBJECT_IMAGE3D:
      return {{image.image_width, CL_DEVICE_IMAGE3D_MAX_WIDTH},
              {image.image_height, CL_DEVICE_IMAGE3D_MAX_HEIGHT},
              {image.image_depth, CL_DEVICE_IMAGE3D_MAX_DEPTH}};
    default:
      return {};
  }
}

bool IsLayered(cl_mem_object_type type) {
  return type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
}

bool HasSlices(cl_mem_object_type type) { return IsLayered(type) || type == CL_MEM_OBJECT_IMAGE3D; }

// Where a region lies in the program's memory, by the pitches that it gave. Either may be 0.
Placement HostPlacement(cl_mem_object_type type, const Region& region, size_t row_pitch,
                        size_t slice_pitch, cl_int code) {
  if (row_pitch == 0) row_pitch = region.row_bytes;
  Require(row_pitch >= region.row_bytes, code);
  if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch != 0) {
    Require(slice_pitch >= row_pitch, code);
    row_pitch = slice_pitch;
  }
  const uint64_t least = SaturatingMultiply(row_pitch, region.rows);
  if (slice_pitch == 0 || !HasSlices(type) || type == CL_MEM_OBJECT_IMAGE1D_ARRAY) {
    slice_pitch = least;
  }
  Require(slice_pitch >= least, code);
  return {0, row_pitch, slice_pitch};
}

bool IsSame(const cl_image_format& a, const cl_image_format& b) {
  return schema::PackFormat(a) == schema::PackFormat(b);
}

ImageShape ShapeOf(const cl_image_format* format, const cl_image_desc* description) {
  const VirtualDevice& device = Pool::Get().device();
  Require(device.features().images(), CL_INVALID_OPERATION);
  Require(format != nullptr && IsValidFormat(*format), CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
  Require(description != nullptr, CL_INVALID_IMAGE_DESCRIPTOR);
  std::vector<Dimension> dimensions = DimensionsOf(*description);
  Require(!dimensions.empty() && description->num_mip_levels == 0 &&
              description->num_samples == 0 &&
              (description->buffer != nullptr) ==
                  (description->image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER),
          CL_INVALID_IMAGE_DESCRIPTOR);
  for (const auto& [extent, limit] : dimensions) {
    Require(extent > 0 && extent <= device.Limit(limit), CL_INVALID_IMAGE_SIZE);
  }
  Require(std::ranges::any_of(device.image_formats(), std::bind_front(IsSame, *format)),
          CL_IMAGE_FORMAT_NOT_SUPPORTED);
  dimensions.resize(3, {1});
  const uint64_t pixel_bytes = PixelBytes(*format);
  const Region whole = {dimensions[0].extent * pixel_bytes, dimensions[1].extent,
                        dimensions[2].extent};
  Require(SaturatingMultiply(whole.row_bytes, whole.rows * whole.slices) <=
              device.runtime().max_buffer_bytes(),
          CL_INVALID_IMAGE_SIZE);
  return {*format, *description, pixel_bytes, whole};
}

cl_mem ImageOfBuffer(Memory::Facts facts, cl_mem buffer, cl_mem_flags flags) {
  facts.parent = Find<Memory>(buffer, CL_INVALID_IMAGE_DESCRIPTOR);
  const Memory::Facts& whole = facts.parent->facts;
  Require(!whole.image && whole.context == facts.context && whole.size_bytes >= facts.size_bytes,
          CL_INVALID_IMAGE_DESCRIPTOR);
  facts.flags = InheritedFlags(flags, *facts.parent);
  facts.host_pointer = whole.host_pointer;
  facts.on_host = Placement::Packed({facts.size_bytes});
  return Publish(std::make_shared<Memory>(std::move(facts)));
}

cl_mem CreateImage(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                   const cl_image_desc* description, void* host_pointer) {
  Memory::Facts facts{Find<Context>(context), CheckedFlags(flags)};
  const ImageShape shape = ShapeOf(format, description);
  facts.image = shape;
  facts.size_bytes = shape.whole.size_bytes();
  if (description->buffer != nullptr) {
    Require(host_pointer == nullptr, CL_INVALID_HOST_PTR);
    return ImageOfBuffer(std::move(facts), description->buffer, flags);
  }
  const size_t row_pitch = description->image_row_pitch;
  const size_t slice_pitch =
      HasSlices(description->image_type) ? description->image_slice_pitch : 0;
  Require(
      host_pointer != nullptr ? row_pitch % shape.pixel_bytes == 0 : row_pitch + slice_pitch == 0,
      CL_INVALID_IMAGE_DESCRIPTOR);
  return NewMemory(std::move(facts), host_pointer,
                   HostPlacement(description->image_type, shape.whole, row_pitch, slice_pitch,
                                 CL_INVALID_IMAGE_DESCRIPTOR));
}

cl_mem CreateImageWithProperties(cl_context context, const cl_mem_properties* properties,
                                 cl_mem_flags flags, const cl_image_format* format,
                                 const cl_image_desc* description, void* host_pointer) {
  Require(properties == nullptr || *properties == 0, CL_INVALID_PROPERTY);
  return CreateImage(context, flags, format, description, host_pointer);
}

// OpenCL 1.1 had no descriptor, and so reports a wrong pitch as a wrong size.
cl_mem CreateOldImage(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                      const cl_image_desc& description, void* host_pointer) {
  try {
    return CreateImage(context, flags, format, &description, host_pointer);
  } catch (const Error& error) {
    throw Error(error.code == CL_INVALID_IMAGE_DESCRIPTOR ? CL_INVALID_IMAGE_SIZE : error.code);
  }
}

cl_mem CreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                     size_t width, size_t height, size_t row_pitch, void* host_pointer) {
  return CreateOldImage(context, flags, format,
                        {CL_MEM_OBJECT_IMAGE2D, width, height, 0, 0, row_pitch}, host_pointer);
}

cl_mem CreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                     size_t width, size_t height, size_t depth, size_t row_pitch,
                     size_t slice_pitch, void* host_pointer) {
  return CreateOldImage(context, flags, format,
                        {CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch},
                        host_pointer);
}

void GetSupportedImageFormats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                              cl_uint capacity, cl_image_format* formats, cl_uint* count) {
  Find<Context>(context);
  CheckedFlags(flags);
  Require(!DimensionsOf({type}).empty() && (capacity > 0 || formats == nullptr), CL_INVALID_VALUE);
  const std::vector<cl_image_format>& offered = Pool::Get().device().image_formats();
  if (formats != nullptr) {
    std::copy_n(offered.begin(), std::min<size_t>(capacity, offered.size()), formats);
  }
  if (count != nullptr) *count = offered.size();
}

void GetImageInfo(cl_mem handle, cl_image_info name, size_t capacity, void* value, size_t* size) {
  const MemoryPtr memory = Find<Memory>(handle);
  if (!memory->facts.image) throw Error(CL_INVALID_MEM_OBJECT);
  const auto& [format, description, pixel_bytes, whole] = *memory->facts.image;
  const cl_mem_object_type type = memory->type();
  const Placement& on_host = memory->facts.on_host;
  const bool has_height = DimensionsOf(description).size() > (IsLayered(type) ? 2U : 1U);
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_IMAGE_FORMAT:
      return answer.Give<cl_image_format>(format);
    case CL_IMAGE_ELEMENT_SIZE:
      return answer.Give<size_t>(pixel_bytes);
    case CL_IMAGE_ROW_PITCH:
      return answer.Give<size_t>(on_host.row_pitch);
    case CL_IMAGE_SLICE_PITCH:
      return answer.Give<size_t>(SlicePitchOf(type, on_host));
    case CL_IMAGE_WIDTH:
      return answer.Give<size_t>(description.image_width);
    case CL_IMAGE_HEIGHT:
      return answer.Give<size_t>(has_height ? description.image_height : 0);
    case CL_IMAGE_DEPTH:
      return answer.Give<size_t>(type == CL_MEM_OBJECT_IMAGE3D ? description.image_depth : 0);
    case CL_IMAGE_ARRAY_SIZE:
      return answer.Give<size_t>(IsLayered(type) ? description.image_array_size : 0);
    case CL_IMAGE_BUFFER:
      return answer.Give<cl_mem>(description.buffer);
    case CL_IMAGE_NUM_MIP_LEVELS:
    case CL_IMAGE_NUM_SAMPLES:
      return answer.Give<cl_uint>(0);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

Placement InHost(const ImagePart& part, size_t row_pitch, size_t slice_pitch) {
  return HostPlacement(part.location.memory->type(), part.region, row_pitch, slice_pitch,
                       CL_INVALID_VALUE);
}

Location PackedInBuffer(const Queue& queue, cl_mem buffer, size_t offset, const ImagePart& part) {
  MemoryPtr memory = FindBuffer(queue, buffer);
  Require(memory != part.facts().parent, CL_INVALID_MEM_OBJECT);
  return {std::move(memory), Placement::Packed(part.region).Moved(offset, 0, 0)};
}

void EnqueueReadImage(cl_command_queue handle, cl_mem image, cl_bool blocking, const size_t* origin,
                      const size_t* sizes, size_t row_pitch, size_t slice_pitch, void* host,
                      cl_uint count, const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart from = ImagePart::Of(*queue, image, origin, sizes);
  RequireHostMayRead(*from.location.memory);
  Enqueue(queue, CL_COMMAND_READ_IMAGE, {count, wait_list, event},
          ReadWork(from.location, from.region, host, InHost(from, row_pitch, slice_pitch)),
          blocking != CL_FALSE);
}

void EnqueueWriteImage(cl_command_queue handle, cl_mem image, cl_bool blocking,
                       const size_t* origin, const size_t* sizes, size_t row_pitch,
                       size_t slice_pitch, const void* host, cl_uint count,
                       const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart to = ImagePart::Of(*queue, image, origin, sizes);
  RequireHostMayWrite(*to.location.memory);
  Enqueue(queue, CL_COMMAND_WRITE_IMAGE, {count, wait_list, event},
          WriteWork(to.location, to.region, host, InHost(to, row_pitch, slice_pitch)),
          blocking != CL_FALSE);
}

void EnqueueCopyImage(cl_command_queue handle, cl_mem source, cl_mem target,
                      const size_t* from_origin, const size_t* to_origin, const size_t* sizes,
                      cl_uint count, const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart from = ImagePart::Of(*queue, source, from_origin, sizes);
  const ImagePart to = ImagePart::Of(*queue, target, to_origin, sizes);
  Require(IsSame(from.shape().format, to.shape().format), CL_IMAGE_FORMAT_MISMATCH);
  Enqueue(queue, CL_COMMAND_COPY_IMAGE, {count, wait_list, event},
          CopyWork(from.location, to.location, from.region));
}

void EnqueueCopyImageToBuffer(cl_command_queue handle, cl_mem image, cl_mem buffer,
                              const size_t* origin, const size_t* sizes, size_t offset,
                              cl_uint count, const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart from = ImagePart::Of(*queue, image, origin, sizes);
  Enqueue(queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, {count, wait_list, event},
          CopyWork(from.location, PackedInBuffer(*queue, buffer, offset, from), from.region));
}

void EnqueueCopyBufferToImage(cl_command_queue handle, cl_mem buffer, cl_mem image, size_t offset,
                              const size_t* origin, const size_t* sizes, cl_uint count,
                              const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart to = ImagePart::Of(*queue, image, origin, sizes);
  Enqueue(queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, {count, wait_list, event},
          CopyWork(PackedInBuffer(*queue, buffer, offset, to), to.location, to.region));
}

void EnqueueFillImage(cl_command_queue handle, cl_mem image, const void* colour,
                      const size_t* origin, const size_t* sizes, cl_uint count,
                      const cl_event* wait_list, cl_event* event) {
  const QueuePtr queue = Find<Queue>(handle);
  const ImagePart to = ImagePart::Of(*queue, image, origin, sizes);
  Require(colour != nullptr, CL_INVALID_VALUE);
  Enqueue(queue, CL_COMMAND_FILL_IMAGE, {count, wait_list, event},
          FillWork(to.location, to.region, PixelOf(to.shape().format, colour)));
}

}  // namespace

ImagePart ImagePart::Of(const Queue& queue, cl_mem image, const size_t* origin,
                        const size_t* sizes) {
  const MemoryPtr memory = FindMemory(queue, image);
  if (!memory->facts.image) throw Error(CL_INVALID_MEM_OBJECT);
  if (origin == nullptr || sizes == nullptr) throw Error(CL_INVALID_VALUE);
  const auto& [format, description, pixel_bytes, whole] = *memory->facts.image;
  const std::array extents = {description.image_width, whole.rows, whole.slices};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Require(sizes[axis] > 0 && SaturatingAdd(origin[axis], sizes[axis]) <= extents[axis],
            CL_INVALID_VALUE);
  }
  const uint64_t first_byte = origin[0] * pixel_bytes;
  return {{memory, Placement::Packed(whole).Moved(first_byte, origin[1], origin[2])},
          {sizes[0] * pixel_bytes, sizes[1], sizes[2]},
          memory->facts.on_host.Moved(first_byte, origin[1], origin[2])};
}

v1::Image LayoutOf(const ImageShape& shape) {
  const schema::ChannelType& type = ChannelTypeOf(shape.format);
  v1::Image layout;
  for (const Dimension& dimension : DimensionsOf(shape.description)) {
    layout.add_extent(dimension.extent);
  }
  layout.set_layered(IsLayered(shape.description.image_type));
  layout.set_channels(shape.pixel_bytes / type.bytes);
  layout.set_scalar(std::string(type.scalar));
  layout.set_normalized(shape.format.image_channel_data_type != type.plain);
  layout.set_channel_order(shape.format.image_channel_order);
  layout.set_buffer_backed(shape.description.buffer != nullptr);
  return layout;
}

size_t SlicePitchOf(cl_mem_object_type type, const Placement& placement) {
  if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY) return placement.row_pitch;
  return HasSlices(type) ? placement.slice_pitch : 0;
}

void AddImageCalls(cl_icd_dispatch& table) {
  table.clCreateImage = kEntry<CreateImage>;
  table.clCreateImageWithProperties = kEntry<CreateImageWithProperties>;
  table.clCreateImage2D = kEntry<CreateImage2D>;
  table.clCreateImage3D = kEntry<CreateImage3D>;
  table.clGetSupportedImageFormats = kEntry<GetSupportedImageFormats>;
  table.clGetImageInfo = kEntry<GetImageInfo>;
  table.clEnqueueReadImage = kEntry<EnqueueReadImage>;
  table.clEnqueueWriteImage = kEntry<EnqueueWriteImage>;
  table.clEnqueueCopyImage = kEntry<EnqueueCopyImage>;
  table.clEnqueueCopyImageToBuffer = kEntry<EnqueueCopyImageToBuffer>;
  table.clEnqueueCopyBufferToImage = kEntry<EnqueueCopyBufferToImage>;
  table.clEnqueueFillImage = kEntry<EnqueueFillImage>;
}

}  // namespace encke::icd
