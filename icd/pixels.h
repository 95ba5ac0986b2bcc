// The bytes of an image's pixels.
#pragma once

#include <string>

#include "icd/api.h"
#include "proto/opencl_limits.h"

namespace encke::icd {

// Whether OpenCL 1.2 has this pair of order and type at all.
bool IsValidFormat(const cl_image_format& format);

// These take one of the device's formats.
const schema::ChannelType& ChannelTypeOf(const cl_image_format& format);
uint64_t PixelBytes(const cl_image_format& format);
// Converts the four floats or integers of a fill's colour, as a kernel's write_image would.
std::string PixelOf(const cl_image_format& format, const void* colour);

}  // namespace encke::icd
