#include "worker/contexts/transfer_store.h"

#include "base/ids.h"
#include "base/status.h"
#include "trust/grants.h"

namespace encke::worker {
namespace {

// Each holds a descriptor. A client keeps well below this.
constexpr size_t kMaxBuffersOfContext = 256;

}  // namespace

TransferStore::Area::Area(TransferStore& store, std::string user)
    : store_(store),
      user_(std::move(user)),
      prefix_(trust::BufferPrefix(user_) + RandomId() + "-") {
  const std::lock_guard lock(store_.mutex_);
  store_.areas_[prefix_] = this;
}

TransferStore::Area::~Area() {
  {
    const std::lock_guard lock(store_.mutex_);
    store_.areas_.erase(prefix_);
  }
  for (const auto& [name, region] : incoming_) store_.memory_.Drop(name);
  for (const std::string& name : offered_) store_.memory_.Drop(name);
}

TransferStore::RegionPtr TransferStore::Area::Take(const std::string& name) {
  const std::lock_guard lock(store_.mutex_);
  if (store_.memory_.ArrivalOf(name) != storage::MemoryStore::Arrival::kComplete) return nullptr;
  auto taken = incoming_.extract(name);
  if (taken.empty()) return nullptr;
  store_.memory_.Drop(name);
  return std::move(taken.mapped());
}

absl::StatusOr<TransferStore::RegionPtr> TransferStore::Area::Allocate(uint64_t size_bytes) const {
  ENCKE_ASSIGN(auto regions, store_.memory_.Allocate(user_, {{size_bytes, /*zeroed=*/false}}));
  return std::move(regions[0]);
}

absl::Status TransferStore::Area::Offer(const std::string& name, RegionPtr region) {
  const std::lock_guard lock(store_.mutex_);
  if (!name.starts_with(prefix_) || offered_.size() == kMaxBuffersOfContext) {
    return Invalid("a read names a buffer that is not this context's, or too many are unreleased");
  }
  offered_.insert(name);
  store_.memory_.Offer(name, std::move(region), absl::InfiniteFuture());
  return absl::OkStatus();
}

TransferStore::Area* TransferStore::AreaOf(const std::string& buffer) const {
  auto found = areas_.upper_bound(buffer);
  if (found == areas_.begin()) return nullptr;
  return buffer.starts_with((--found)->first) ? found->second : nullptr;
}

absl::StatusOr<std::unique_ptr<transport::Incoming>> TransferStore::BeginPut(
    const std::string& buffer, uint64_t size_bytes) {
  std::unique_lock lock(mutex_);
  Area* const area = AreaOf(buffer);
  if (area != nullptr && !area->incoming_.contains(buffer)) {
    if (size_bytes == 0 || area->incoming_.size() == kMaxBuffersOfContext) {
      return Invalid("the buffer is empty, or too many wait for their commands");
    }
    ENCKE_ASSIGN(RegionPtr region, area->Allocate(size_bytes));
    memory_.Expect(buffer, area->incoming_[buffer] = std::move(region));
  }
  lock.unlock();
  return area != nullptr ? memory_.BeginPut(buffer, size_bytes)
                         : others_.BeginPut(buffer, size_bytes);
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> TransferStore::BeginGet(
    const std::string& buffer) {
  std::unique_lock lock(mutex_);
  const bool own = AreaOf(buffer) != nullptr;
  lock.unlock();
  return own ? memory_.BeginGet(buffer) : others_.BeginGet(buffer);
}

void TransferStore::Release(const std::string& buffer) {
  std::unique_lock lock(mutex_);
  Area* const area = AreaOf(buffer);
  if (area != nullptr) area->offered_.erase(buffer);
  lock.unlock();
  area != nullptr ? memory_.Release(buffer) : others_.Release(buffer);
}

}  // namespace encke::worker
