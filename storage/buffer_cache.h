// A worker's cache of buffers: in memory while there is room, and otherwise spilled to disk.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/disk_store.h"
#include "storage/memory_store.h"

namespace encke::storage {

// Thread-safe. A "kept" buffer is one with a checksum: it is spilled to disk on eviction, and is
// served to peers. All other requests are forwarded to the memory store.
class BufferCache : public transport::Store {
  struct Item;

 public:
  // Pins a region in memory. The cache outlives the reservation.
  class Reservation {
   public:
    Reservation(Reservation&& other) noexcept = default;
    ~Reservation();

    const std::shared_ptr<Region>& region() const { return region_; }

    enum class ClaimResult { kFilled, kClaimedByOther, kClaimed, kWithdrawn };
    // Among the reservations of one name, only one wins the claim. The winner fills the region, and
    // then calls Filled or Withdraw.
    ClaimResult Claim();
    // With a checksum the buffer is kept. Without one it is discarded when memory is short.
    void Filled(const std::string& checksum);
    // Frees the name. The region is not filled again, since a failed sender may still write to it.
    void Withdraw();

   private:
    friend class BufferCache;
    Reservation(BufferCache& cache, std::shared_ptr<Item> item, std::shared_ptr<Region> region)
        : cache_(cache), item_(std::move(item)), region_(std::move(region)) {}

    BufferCache& cache_;
    // Null for a region without a name.
    std::shared_ptr<Item> item_;
    std::shared_ptr<Region> region_;
  };

  struct RegionRequest {
    // Empty for memory that is private to the caller.
    std::string name;
    uint64_t size_bytes = 0;
    bool zeroed = false;
  };

  // Restores the buffers in `folder`. `on_change` runs, on any thread, when a Reserve or Claim that
  // had to wait may now succeed. `max_regions` caps the idle regions, as each holds a descriptor.
  static absl::StatusOr<std::unique_ptr<BufferCache>> Open(MemoryStore& memory,
                                                           const std::filesystem::path& folder,
                                                           size_t max_regions,
                                                           std::function<void()> on_change);

  // `callback` runs on any thread after a damaged buffer is dropped. Set it before first use.
  void OnDamage(std::function<void(const std::string& name)> callback) {
    on_damage_ = std::move(callback);
  }

  // Reserves all or none, evicting idle buffers if need be. Errors are as in MemoryStore::Allocate.
  absl::StatusOr<std::vector<Reservation>> Reserve(const std::string& user,
                                                   const std::vector<RegionRequest>& wants);
  // Adds a filled region, unless the name is taken. Nothing may write to the region afterwards.
  void Keep(const std::string& name, std::shared_ptr<Region> region, const std::string& checksum);
  // Copies a kept buffer. NOT_FOUND if there is none, and DATA_LOSS if the disk has damaged it.
  absl::Status CopyTo(const std::string& name, std::span<char> bytes);
  // Returns once a kept buffer would survive a crash.
  absl::Status Persist(const std::string& name);
  // Removes the buffer from memory and disk. Existing reservations keep their regions.
  void Drop(const std::string& name);
  // Like Drop, but does nothing while the buffer is pinned.
  void DropIfIdle(const std::string& name);

  bool Keeps(const std::string& name) const;
  bool IsOnDisk(const std::string& name) const { return disk_->Find(name).has_value(); }
  bool IsBeingFilled(const std::string& name) const;
  // Whether a peer is reading any kept buffer.
  bool IsBeingRead() const { return readers_ > 0; }
  // The names of the kept buffers.
  std::vector<std::string> List() const;

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override {
    return memory_.BeginPut(buffer, size_bytes);
  }
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override { memory_.Release(buffer); }

 private:
  class Reader;
  using ItemPtr = std::shared_ptr<Item>;

  BufferCache(MemoryStore& memory, std::unique_ptr<DiskStore> disk, size_t max_regions,
              std::function<void()> on_change);

  absl::StatusOr<std::vector<std::shared_ptr<Region>>> AllocateEvicting(
      const std::string& user, const std::vector<MemoryStore::Need>& needs);
  // Evicts the least recently used idle buffer. Returns false if none is idle.
  absl::StatusOr<bool> EvictOne();
  void Drop(const ItemPtr& item, std::unique_lock<std::mutex> lock);
  void DropDamaged(const std::string& name);
  absl::Status Write(const ItemPtr& item, const Region& region);

  // These need the mutex held.
  ItemPtr FindKept(const std::string& name) const;
  void Pin(const ItemPtr& item);
  void Unpin(const ItemPtr& item);
  void FreeRegion(Item& item);

  MemoryStore& memory_;
  const std::unique_ptr<DiskStore> disk_;
  const size_t max_regions_;
  const std::function<void()> on_change_;
  std::function<void(const std::string&)> on_damage_;
  // Serializes Reserve, so that one call does not take the room that another has made.
  std::mutex reserving_;
  // Never held during disk I/O.
  mutable std::mutex mutex_;
  std::map<std::string, ItemPtr> items_;
  // The items that are in memory and not pinned, least recently used first.
  std::list<ItemPtr> idle_;
  std::atomic<size_t> readers_ = 0;
};

}  // namespace encke::storage
