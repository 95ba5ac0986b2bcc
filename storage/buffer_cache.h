// The buffers that stay on a worker: in memory while there is room, and otherwise on disk.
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

// Thread-safe. It serves what it keeps, and passes every other request on to the memory store.
class BufferCache : public transport::Store {
  struct Item;

 public:
  // Holds a region in memory. The shelf outlives it.
  class Place {
   public:
    Place(Place&& other) noexcept = default;
    ~Place();

    const std::shared_ptr<Region>& region() const { return region_; }

    enum class Turn { kFull, kOthers, kMine, kWithdrawn };
    // Of all the places for one name, one fills the region, and then calls Filled or Withdraw.
    Turn Claim();
    // With a checksum the shelf keeps the bytes. Otherwise it drops them when memory is short.
    void Filled(const std::string& checksum);
    // Frees the name. A failed sender may still write to the region, so nobody fills it again.
    void Withdraw();

   private:
    friend class BufferCache;
    Place(BufferCache& cache, std::shared_ptr<Item> item, std::shared_ptr<Region> region)
        : cache_(cache), item_(std::move(item)), region_(std::move(region)) {}

    BufferCache& cache_;
    // Null for a region without a name.
    std::shared_ptr<Item> item_;
    std::shared_ptr<Region> region_;
  };

  struct Want {
    // Empty for memory that is the caller's alone.
    std::string name;
    uint64_t size_bytes = 0;
    bool zeroed = false;
  };

  // Keeps again what the folder holds. `on_change` is called, on any thread, when a Reserve or a
  // Claim that had to wait may now succeed. Each region holds a descriptor, hence `max_regions`.
  static absl::StatusOr<std::unique_ptr<BufferCache>> Open(MemoryStore& memory,
                                                           const std::filesystem::path& folder,
                                                           size_t max_regions,
                                                           std::function<void()> on_change);

  // Called on any thread, once a buffer has been dropped because it proved damaged. Set it before
  // the shelf is in use.
  void OnDamage(std::function<void(const std::string& name)> callback) {
    on_damage_ = std::move(callback);
  }

  // All of them or none, moving what is idle to disk if need be. Errors are as for Allocate.
  absl::StatusOr<std::vector<Place>> Reserve(const std::string& user,
                                             const std::vector<Want>& wants);
  // Nothing writes to the region from now on.
  void Keep(const std::string& name, std::shared_ptr<Region> region, const std::string& checksum);
  // Copies a kept buffer. NOT_FOUND if there is none, and DATA_LOSS if the disk has damaged it.
  absl::Status CopyTo(const std::string& name, std::span<char> bytes);
  // Returns once a kept buffer would survive a crash.
  absl::Status Persist(const std::string& name);
  // Places keep their regions.
  void Drop(const std::string& name);
  // Leaves what a place holds.
  void DropIfIdle(const std::string& name);

  bool Keeps(const std::string& name) const;
  bool IsOnDisk(const std::string& name) const { return disk_->Find(name).has_value(); }
  bool IsBeingFilled(const std::string& name) const;
  // Whether a kept buffer is being read by a peer.
  bool IsBeingRead() const { return loans_ > 0; }
  // The names of the kept buffers.
  std::vector<std::string> List() const;

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override {
    return memory_.BeginPut(buffer, size_bytes);
  }
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override { memory_.Release(buffer); }

 private:
  class Loan;
  using ItemPtr = std::shared_ptr<Item>;

  BufferCache(MemoryStore& memory, std::unique_ptr<DiskStore> disk, size_t max_regions,
              std::function<void()> on_change);

  absl::StatusOr<std::vector<std::shared_ptr<Region>>> AllocateEvicting(
      const std::string& user, const std::vector<MemoryStore::Need>& needs);
  // False if all are in use.
  absl::StatusOr<bool> EvictOne();
  void Drop(const ItemPtr& item, std::unique_lock<std::mutex> lock);
  void DropDamaged(const std::string& name);
  absl::Status Write(const ItemPtr& item, const Region& region);

  // These need the mutex held.
  ItemPtr FindKept(const std::string& name) const;
  void Pin(const ItemPtr& item);
  void Unpin(const ItemPtr& item);
  void Unload(Item& item);

  MemoryStore& memory_;
  const std::unique_ptr<DiskStore> disk_;
  const size_t max_regions_;
  const std::function<void()> on_change_;
  std::function<void(const std::string&)> on_damage_;
  // One Reserve at a time, so that none takes the room that another has made.
  std::mutex reserving_;
  // Never held while the disk works.
  mutable std::mutex mutex_;
  std::map<std::string, ItemPtr> items_;
  // In memory and not in use, the longest idle first.
  std::list<ItemPtr> idle_;
  std::atomic<size_t> loans_ = 0;
};

}  // namespace encke::storage
