// Allocation that reports failure as a status.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace encke::client {

// The bytes are zeroed. `new` would end the program at a huge size from a file or a peer.
inline absl::StatusOr<std::shared_ptr<char>> AllocateBytes(uint64_t size_bytes) {
  auto* bytes = static_cast<char*>(std::calloc(std::max<uint64_t>(size_bytes, 1), 1));
  if (bytes != nullptr) return std::shared_ptr<char>(bytes, std::free);
  return absl::ResourceExhaustedError(
      absl::StrCat("this host has no room in memory for ", FormatBytes(size_bytes)));
}

}  // namespace encke::client
