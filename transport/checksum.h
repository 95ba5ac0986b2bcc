// The definition of a buffer's checksum. Stored buffers depend on it, so it must never change.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/units.h"

namespace encke::transport {

// A buffer is checksummed in blocks of this size. Only its last block may be shorter.
inline constexpr uint64_t kBlockBytes = 1 * kMiB;

// The Digest of the blocks' Checksums, concatenated in order as 8 little-endian bytes each.
std::string ChecksumOf(std::span<const char> bytes);
std::string ChecksumOfBlocks(std::span<const uint64_t> block_checksums);

}  // namespace encke::transport
