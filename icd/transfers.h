// The work of reading, writing, copying and filling a region of a buffer or of an image.
#pragma once

#include "icd/memory.h"

namespace encke::icd {

struct Location {
  MemoryPtr memory;
  Placement placement;
};

// Each fails with CL_INVALID_VALUE if the region is not within its memory.
Work ReadWork(const Location& from, const Region& region, void* host, const Placement& in_host);
Work WriteWork(const Location& to, const Region& region, const void* host,
               const Placement& in_host);
Work CopyWork(const Location& from, const Location& to, const Region& region);
Work FillWork(const Location& to, const Region& region, std::string pattern);

}  // namespace encke::icd
