#include "transport/block_checksum_cache.h"

namespace encke::transport {
namespace {

// A smaller buffer is hashed in less time than a request takes.
constexpr size_t kMinCachedBlocks = 4;
// Enough for a terabyte of buffers, in about 10 MiB.
constexpr size_t kMaxCachedBlocks = 1 << 20;
constexpr size_t kMaxCachedBuffers = 1 << 13;

std::shared_ptr<BlockChecksumCache> CacheOfProcess(bool create) {
  struct Holder {
    std::mutex mutex;
    std::weak_ptr<BlockChecksumCache> cache;
  };
  // Never destroyed, since other threads may outlive main.
  static Holder& holder = *new Holder;
  const std::lock_guard lock(holder.mutex);
  std::shared_ptr<BlockChecksumCache> cache = holder.cache.lock();
  if (!cache && create) holder.cache = cache = std::make_shared<BlockChecksumCache>();
  return cache;
}

}  // namespace

std::shared_ptr<BlockChecksumCache> BlockChecksumCache::Hold() { return CacheOfProcess(true); }

void BlockChecksumCache::Add(const std::string& checksum, std::span<const uint64_t> blocks) {
  if (blocks.size() < kMinCachedBlocks) return;
  const std::shared_ptr<BlockChecksumCache> cache = CacheOfProcess(false);
  if (!cache) return;
  const std::lock_guard lock(cache->mutex_);
  if (cache->by_checksum_.contains(checksum)) return;
  Entries& entries = cache->entries_;
  cache->by_checksum_[checksum] =
      entries.emplace(entries.end(), checksum,
                      std::make_shared<std::vector<uint64_t>>(blocks.begin(), blocks.end()));
  cache->block_count_ += blocks.size();
  while (cache->block_count_ > kMaxCachedBlocks || entries.size() > kMaxCachedBuffers) {
    cache->block_count_ -= entries.front().second->size();
    cache->by_checksum_.erase(entries.front().first);
    entries.pop_front();
  }
}

BlockChecksums BlockChecksumCache::Find(const std::string& checksum) {
  const std::shared_ptr<BlockChecksumCache> cache = CacheOfProcess(false);
  if (!cache) return nullptr;
  const std::lock_guard lock(cache->mutex_);
  const auto found = cache->by_checksum_.find(checksum);
  if (found == cache->by_checksum_.end()) return nullptr;
  cache->entries_.splice(cache->entries_.end(), cache->entries_, found->second);
  return found->second->second;
}

}  // namespace encke::transport
