// What a buffer's checksum is. Stored buffers depend on it, so it never changes.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/units.h"

namespace encke::transport {

// Only a buffer's last block is shorter.
inline constexpr uint64_t kBlockBytes = 1 * kMiB;

// The Digest of each block's Checksum in order, as 8 little-endian bytes.
std::string ChecksumOf(std::span<const char> bytes);
std::string ChecksumOfBlocks(std::span<const uint64_t> block_checksums);

}  // namespace encke::transport
