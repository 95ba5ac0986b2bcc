#pragma once

#include <algorithm>
#include <span>

namespace encke {

// Returns the end of the copy. Use this and not std::ranges::copy, which in GCC 12 copies a span of
// bytes one at a time.
inline char* CopyBytesTo(std::span<const char> from, char* to) {
  return std::copy_n(from.data(), from.size(), to);
}

}  // namespace encke
