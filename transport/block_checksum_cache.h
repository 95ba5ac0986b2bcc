// The checksums of the blocks of recent buffers, so that a node need not hash a buffer again each
// time that it sends it. The key is the buffer's checksum, which is a digest of just that list, so
// an entry cannot go stale. Thread-safe.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace encke::transport {

using BlockChecksums = std::shared_ptr<const std::vector<uint64_t>>;

class BlockChecksumCache {
 public:
  // The process has one cache for as long as anything holds this, as each Server does. Without one,
  // Add does nothing and Find returns null.
  static std::shared_ptr<BlockChecksumCache> Hold();
  static void Add(const std::string& checksum, std::span<const uint64_t> blocks);
  static BlockChecksums Find(const std::string& checksum);

 private:
  using Entries = std::list<std::pair<std::string, BlockChecksums>>;

  std::mutex mutex_;
  // Least recently used first.
  Entries entries_;
  std::map<std::string, Entries::iterator> by_checksum_;
  size_t block_count_ = 0;
};

}  // namespace encke::transport
