#include "storage/buffer_cache.h"

#include <algorithm>
#include <optional>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/status.h"

namespace encke::storage {

struct BufferCache::Item {
  const std::string name;
  // Set if the buffer is kept. It is then filled in memory, or on disk, or both.
  std::string checksum;
  std::shared_ptr<Region> region;
  bool filled = false;
  bool filling = false;
  bool on_disk = false;
  bool dropped = false;
  int pins = 0;
  std::optional<std::list<ItemPtr>::iterator> idle_at;
  std::mutex writing;
};

class BufferCache::Reader : public transport::Outgoing {
 public:
  Reader(BufferCache& cache, Reservation reservation, std::string checksum)
      : cache_(cache), reservation_(std::move(reservation)), checksum_(std::move(checksum)) {
    ++cache_.readers_;
  }
  Reader(BufferCache& cache, std::unique_ptr<transport::Outgoing> file)
      : cache_(cache), file_(std::move(file)), checksum_(file_->checksum()) {
    ++cache_.readers_;
  }
  ~Reader() override { --cache_.readers_; }

  transport::Contents contents() const override {
    return reservation_ ? ContentsOf(*reservation_->region()) : file_->contents();
  }
  std::string checksum() const override { return checksum_; }
  transport::Source Part(uint64_t offset, uint64_t size_bytes) override {
    return reservation_ ? transport::Outgoing::Part(offset, size_bytes)
                        : file_->Part(offset, size_bytes);
  }

 private:
  BufferCache& cache_;
  const std::optional<Reservation> reservation_;
  const std::unique_ptr<transport::Outgoing> file_;
  const std::string checksum_;
};

BufferCache::Reservation::~Reservation() {
  if (item_ == nullptr) return;
  region_.reset();
  {
    const std::lock_guard lock(cache_.mutex_);
    cache_.Unpin(item_);
  }
  cache_.on_change_();
}

BufferCache::Reservation::ClaimResult BufferCache::Reservation::Claim() {
  if (item_ == nullptr) return ClaimResult::kClaimed;
  const std::lock_guard lock(cache_.mutex_);
  if (item_->filled) return ClaimResult::kFilled;
  if (item_->dropped) return ClaimResult::kWithdrawn;
  return std::exchange(item_->filling, true) ? ClaimResult::kClaimedByOther : ClaimResult::kClaimed;
}

void BufferCache::Reservation::Filled(const std::string& checksum) {
  if (item_ == nullptr) return;
  {
    const std::lock_guard lock(cache_.mutex_);
    item_->filling = false;
    item_->filled = true;
    item_->checksum = checksum;
  }
  cache_.on_change_();
}

void BufferCache::Reservation::Withdraw() {
  if (item_ != nullptr) cache_.Drop(item_, std::unique_lock(cache_.mutex_));
}

BufferCache::BufferCache(MemoryStore& memory, std::unique_ptr<DiskStore> disk, size_t max_regions,
                         std::function<void()> on_change)
    : memory_(memory),
      disk_(std::move(disk)),
      max_regions_(max_regions),
      on_change_(std::move(on_change)) {
  disk_->OnDamage([this](const std::string& name) { DropDamaged(name); });
  for (const std::string& name : disk_->List()) {
    ItemPtr& item = items_[name];
    item = std::make_shared<Item>(name, disk_->Find(name)->checksum);
    item->on_disk = true;
  }
}

absl::StatusOr<std::unique_ptr<BufferCache>> BufferCache::Open(MemoryStore& memory,
                                                               const std::filesystem::path& folder,
                                                               size_t max_regions,
                                                               std::function<void()> on_change) {
  ENCKE_ASSIGN(std::unique_ptr<DiskStore> disk, DiskStore::Open(folder));
  return std::unique_ptr<BufferCache>(
      new BufferCache(memory, std::move(disk), max_regions, std::move(on_change)));
}

void BufferCache::Pin(const ItemPtr& item) {
  ++item->pins;
  if (item->idle_at) idle_.erase(*std::exchange(item->idle_at, std::nullopt));
}

void BufferCache::Unpin(const ItemPtr& item) {
  if (--item->pins > 0) return;
  if (item->filled && !item->dropped) {
    item->idle_at = idle_.insert(idle_.end(), item);
  } else {
    FreeRegion(*item);
  }
}

void BufferCache::FreeRegion(Item& item) {
  if (item.idle_at) idle_.erase(*std::exchange(item.idle_at, std::nullopt));
  item.region.reset();
  item.filled = false;
  if (!item.on_disk && !std::exchange(item.dropped, true)) items_.erase(item.name);
}

absl::StatusOr<std::vector<BufferCache::Reservation>> BufferCache::Reserve(
    const std::string& user, const std::vector<RegionRequest>& wants) {
  const std::lock_guard reserving(reserving_);
  std::vector<ItemPtr> items(wants.size());
  std::vector<size_t> needing_regions;
  std::vector<MemoryStore::Need> needs;
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < wants.size(); ++i) {
    if (const std::string& name = wants[i].name; !name.empty()) {
      ItemPtr& item = items_[name];
      if (item == nullptr) item = std::make_shared<Item>(name);
      Pin(items[i] = item);
      if (item->region != nullptr || std::ranges::count(items, item) > 1) continue;
    }
    needing_regions.push_back(i);
    needs.push_back({wants[i].size_bytes, wants[i].zeroed});
  }
  lock.unlock();
  auto allocated = AllocateEvicting(user, needs);
  lock.lock();
  if (!allocated.ok()) {
    // Do not call on_change_: that would wake the caller to try again at once.
    for (const ItemPtr& item : items) {
      if (item != nullptr) Unpin(item);
    }
    return allocated.status();
  }
  std::vector<std::shared_ptr<Region>> regions(wants.size());
  for (size_t i = 0; i < needing_regions.size(); ++i) {
    const ItemPtr& item = items[needing_regions[i]];
    (item != nullptr ? item->region : regions[needing_regions[i]]) = std::move((*allocated)[i]);
  }
  std::vector<Reservation> reservations;
  reservations.reserve(wants.size());
  for (size_t i = 0; i < wants.size(); ++i) {
    reservations.push_back(
        Reservation(*this, items[i], items[i] != nullptr ? items[i]->region : regions[i]));
  }
  return reservations;
}

absl::StatusOr<std::vector<std::shared_ptr<Region>>> BufferCache::AllocateEvicting(
    const std::string& user, const std::vector<MemoryStore::Need>& needs) {
  const auto too_many_idle = [this] {
    const std::lock_guard lock(mutex_);
    return idle_.size() > max_regions_;
  };
  while (too_many_idle()) ENCKE_TRY(EvictOne().status());
  while (true) {
    auto regions = memory_.Allocate(user, needs);
    if (!absl::IsUnavailable(regions.status())) return regions;
    ENCKE_ASSIGN(const bool evicted, EvictOne());
    if (!evicted) return regions;
  }
}

absl::StatusOr<bool> BufferCache::EvictOne() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) return false;
  const ItemPtr item = idle_.front();
  if (!item->checksum.empty() && !item->on_disk) {
    Pin(item);
    lock.unlock();
    const absl::Status written = Write(item, *item->region);
    lock.lock();
    Unpin(item);
    if (item->dropped) return true;
    ENCKE_TRY(Annotate(written, "memory for buffers is full, and none can go to disk"));
  }
  if (item->pins == 0) FreeRegion(*item);
  return true;
}

absl::Status BufferCache::Write(const ItemPtr& item, const Region& region) {
  const std::lock_guard writing(item->writing);
  std::unique_lock lock(mutex_);
  if (item->on_disk || item->dropped) return absl::OkStatus();
  const std::string checksum = item->checksum;
  lock.unlock();
  ENCKE_ASSIGN(const auto file, disk_->BeginPut(item->name, region.bytes().size()));
  ENCKE_TRY(WriteAt(file->contents().fd, 0, region.bytes()));
  const absl::Status committed = file->Commit(checksum);
  // The bytes changed in memory. They can never be written, and would block every later eviction.
  if (absl::IsDataLoss(committed)) DropDamaged(item->name);
  ENCKE_TRY(committed);
  lock.lock();
  item->on_disk = !item->dropped;
  if (item->on_disk) return absl::OkStatus();
  lock.unlock();
  disk_->Remove(item->name);
  return absl::OkStatus();
}

void BufferCache::Keep(const std::string& name, std::shared_ptr<Region> region,
                       const std::string& checksum) {
  {
    const std::lock_guard lock(mutex_);
    const auto [entry, added] = items_.try_emplace(name);
    if (!added) return;
    entry->second = std::make_shared<Item>(name, checksum, std::move(region), /*filled=*/true);
    entry->second->idle_at = idle_.insert(idle_.end(), entry->second);
  }
  on_change_();
}

BufferCache::ItemPtr BufferCache::FindKept(const std::string& name) const {
  const auto found = items_.find(name);
  return found == items_.end() || found->second->checksum.empty() ? nullptr : found->second;
}

absl::Status BufferCache::CopyTo(const std::string& name, std::span<char> bytes) {
  if (!Keeps(name)) return absl::NotFoundError("this worker does not have it");
  ENCKE_ASSIGN(const std::unique_ptr<transport::Outgoing> kept, BeginGet(name));
  const transport::Contents contents = kept->contents();
  if (contents.size_bytes != bytes.size()) return absl::DataLossError("it has another size here");
  if (contents.memory) {
    CopyBytesTo(*contents.memory, bytes.data());
    return absl::OkStatus();
  }
  return transport::ReadRange(std::get<transport::FileRange>(kept->Whole()), bytes);
}

absl::Status BufferCache::Persist(const std::string& name) {
  std::unique_lock lock(mutex_);
  const ItemPtr item = FindKept(name);
  if (item == nullptr) return absl::NotFoundError("it was dropped meanwhile");
  if (item->on_disk) return absl::OkStatus();
  Pin(item);
  const Reservation reservation(*this, item, item->region);
  lock.unlock();
  return Write(item, *reservation.region());
}

void BufferCache::Drop(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto found = items_.find(name);
  if (found != items_.end()) Drop(ItemPtr(found->second), std::move(lock));
}

void BufferCache::DropDamaged(const std::string& name) {
  Drop(name);
  if (on_damage_) on_damage_(name);
}

void BufferCache::DropIfIdle(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto found = items_.find(name);
  if (found != items_.end() && found->second->pins == 0)
    Drop(ItemPtr(found->second), std::move(lock));
}

void BufferCache::Drop(const ItemPtr& item, std::unique_lock<std::mutex> lock) {
  if (std::exchange(item->dropped, true)) return;
  items_.erase(item->name);
  const bool on_disk = std::exchange(item->on_disk, false);
  if (item->pins == 0) FreeRegion(*item);
  lock.unlock();
  if (on_disk) disk_->Remove(item->name);
  on_change_();
}

bool BufferCache::Keeps(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return FindKept(name) != nullptr;
}

bool BufferCache::IsBeingFilled(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = items_.find(name);
  return found != items_.end() && found->second->filling;
}

std::vector<std::string> BufferCache::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, item] : items_) {
    if (!item->checksum.empty()) names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> BufferCache::BeginGet(
    const std::string& buffer) {
  std::unique_lock lock(mutex_);
  const ItemPtr item = FindKept(buffer);
  if (item != nullptr && item->filled) {
    Pin(item);
    return std::make_unique<Reader>(*this, Reservation(*this, item, item->region), item->checksum);
  }
  lock.unlock();
  if (item == nullptr) return memory_.BeginGet(buffer);
  ENCKE_ASSIGN(std::unique_ptr<transport::Outgoing> file, disk_->BeginGet(buffer));
  return std::make_unique<Reader>(*this, std::move(file));
}

}  // namespace encke::storage
