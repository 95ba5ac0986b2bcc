#include "transport/checksum.h"

#include <endian.h>

#include <algorithm>
#include <vector>

#include "base/ids.h"
#include "transport/block_checksum_cache.h"

namespace encke::transport {

std::string ChecksumOf(std::span<const char> bytes) {
  std::vector<uint64_t> checksums;
  for (uint64_t offset = 0; offset < bytes.size(); offset += kBlockBytes) {
    const uint64_t size_bytes = std::min(kBlockBytes, bytes.size() - offset);
    checksums.push_back(Checksum(bytes.subspan(offset, size_bytes)));
  }
  return ChecksumOfBlocks(checksums);
}

std::string ChecksumOfBlocks(std::span<const uint64_t> block_checksums) {
  std::string bytes;
  for (const uint64_t checksum : block_checksums) {
    const uint64_t little = htole64(checksum);
    bytes.append(reinterpret_cast<const char*>(&little), sizeof little);
  }
  std::string checksum = Digest(bytes);
  BlockChecksumCache::Add(checksum, block_checksums);
  return checksum;
}

}  // namespace encke::transport
