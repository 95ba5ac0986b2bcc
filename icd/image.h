// Images: making them, and finding a command's region in one.
#pragma once

#include "icd/transfers.h"

namespace encke::icd {

struct ImagePart {
  // Checks the origin and the sizes, which are in pixels.
  static ImagePart Of(const Queue& queue, cl_mem image, const size_t* origin, const size_t* sizes);

  const Memory::Facts& facts() const { return location.memory->facts; }
  const ImageShape& shape() const { return facts().image.value(); }

  Location location;
  Region region;
  // In the memory that mappings use.
  Placement on_host;
};

// How a kernel sees the image.
v1::Image LayoutOf(const ImageShape& shape);

// OpenCL calls the step between the layers of a 1D array its slice pitch. Here they are its rows.
size_t SlicePitchOf(cl_mem_object_type type, const Placement& placement);

}  // namespace encke::icd
