// Slices of rows of bytes. Every read, write, copy and mapping is of one, also a plain buffer's.
#pragma once

#include <cstdint>
#include <span>

namespace encke::icd {

struct Region {
  uint64_t row_bytes = 0;
  uint64_t rows = 1;
  uint64_t slices = 1;

  uint64_t size_bytes() const { return row_bytes * rows * slices; }
};

// Where a region lies in a memory.
struct Placement {
  // From the start, without padding.
  static Placement Packed(const Region& region) {
    return {0, region.row_bytes, region.row_bytes * region.rows};
  }
  // Moved by this many bytes, rows and slices. The result saturates.
  Placement Moved(uint64_t bytes, uint64_t rows, uint64_t slices) const;

  // The bytes from the region's first to its last. The result saturates.
  uint64_t Span(const Region& region) const;
  uint64_t End(const Region& region) const;
  bool IsContiguous(const Region& region) const { return Span(region) == region.size_bytes(); }

  uint64_t offset = 0;
  uint64_t row_pitch = 0;
  uint64_t slice_pitch = 0;
};

// Whether two placements of a region in one memory share a byte.
bool ShareBytes(const Placement& a, const Placement& b, const Region& region);

void CopyRows(const char* from, const Placement& in_from, char* to, const Placement& in_to,
              const Region& region);

}  // namespace encke::icd
