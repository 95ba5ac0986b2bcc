#include "icd/rectangle.h"

#include <algorithm>

#include "base/saturating.h"

namespace encke::icd {
namespace {

// Rows are numbered through all the slices.
uint64_t StartOfRow(const Placement& placement, const Region& region, uint64_t row) {
  return placement.Moved(0, row % region.rows, row / region.rows).offset;
}

}  // namespace

Placement Placement::Moved(uint64_t bytes, uint64_t rows, uint64_t slices) const {
  const uint64_t across =
      SaturatingAdd(SaturatingMultiply(rows, row_pitch), SaturatingMultiply(slices, slice_pitch));
  return {SaturatingAdd(SaturatingAdd(offset, bytes), across), row_pitch, slice_pitch};
}

uint64_t Placement::End(const Region& region) const {
  return Moved(region.row_bytes, region.rows - 1, region.slices - 1).offset;
}

uint64_t Placement::Span(const Region& region) const {
  return Placement{0, row_pitch, slice_pitch}.End(region);
}

bool ShareBytes(const Placement& a, const Placement& b, const Region& region) {
  if (a.End(region) <= b.offset || b.End(region) <= a.offset) return false;
  // Each side's rows are in ascending order, so one pass over both finds any two that meet.
  const uint64_t rows = region.rows * region.slices;
  for (uint64_t in_a = 0, in_b = 0; in_a < rows && in_b < rows;) {
    const uint64_t start_a = StartOfRow(a, region, in_a);
    const uint64_t start_b = StartOfRow(b, region, in_b);
    if (std::max(start_a, start_b) - std::min(start_a, start_b) < region.row_bytes) return true;
    ++(start_a < start_b ? in_a : in_b);
  }
  return false;
}

void CopyRows(const char* from, const Placement& in_from, char* to, const Placement& in_to,
              const Region& region) {
  for (uint64_t row = 0; row < region.rows * region.slices; ++row) {
    std::copy_n(from + StartOfRow(in_from, region, row), region.row_bytes,
                to + StartOfRow(in_to, region, row));
  }
}

}  // namespace encke::icd
