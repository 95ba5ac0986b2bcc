// Copies and fills memory, wherever each side is.
#pragma once

#include "cuda/runtime/api.h"

namespace encke::cudart {

// Slices of rows, in the memory of the host or of the device.
struct Rows {
  const void* start;
  // Either may be 0 if there is only one row, or one slice.
  size_t row_pitch = 0;
  size_t slice_pitch = 0;
};

// The width of each extent counts bytes. Unless it `waits`, a copy to pinned memory ends later.
void Copy(Rows to, Rows from, cudaExtent extent, bool waits);
void Fill(Rows to, char value, cudaExtent extent);

}  // namespace encke::cudart
