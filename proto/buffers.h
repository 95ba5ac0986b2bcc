#pragma once

#include <cstdint>

#include "encke/v1/job.pb.h"

namespace encke::schema {

inline constexpr uint64_t kMaxInlineBytes = 64 * 1024;

// Whether a buffer moves by the data path, rather than inside messages.
inline bool IsBulk(const v1::Array& array) {
  return array.has_buffer() || (array.has_zeros() && array.size_bytes() > kMaxInlineBytes);
}

}  // namespace encke::schema
