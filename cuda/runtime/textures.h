// CUDA's arrays, and texture and surface objects. Each is plain device memory with a layout.
#pragma once

#include <encke/texture_layout.cuh>

#include "cuda/runtime/api.h"

struct cudaArray {
  char* data;
  cudaChannelFormatDesc format;
  // As the program gave them, with 0 for each dimension that it lacks.
  cudaExtent extent;
  unsigned flags;

  size_t texel_bytes() const { return (format.x + format.y + format.z + format.w) / 8; }
  size_t row_bytes() const { return extent.width * texel_bytes(); }
  size_t rows() const { return extent.height > 0 ? extent.height : 1; }
  size_t slices() const { return extent.depth > 0 ? extent.depth : 1; }
};

namespace encke::cudart {

struct Texture {
  const void* data;
  __encke_texture layout;
};

// Fails unless the program has such an array.
const cudaArray& ArrayOf(cudaArray_const_t handle);

}  // namespace encke::cudart
