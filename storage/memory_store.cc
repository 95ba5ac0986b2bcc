#include "storage/memory_store.h"

#include "base/status.h"

// Releasing a region runs the OnChange callback, which must not happen under the mutex. So a
// variable that may hold a region's last reference is declared before the lock.

namespace encke::storage {

transport::Contents ContentsOf(const Region& region) {
  return {region.fd(), region.bytes().size(), region.bytes(), &region.registrations()};
}

class MemoryStore::Writer : public transport::Incoming {
 public:
  Writer(MemoryStore& store, std::string buffer, std::shared_ptr<Expected> expected)
      : store_(store), buffer_(std::move(buffer)), expected_(std::move(expected)) {}

  ~Writer() override {
    if (!committed_) {
      // A stalled peer may still write to the old file, even after a retry has filled the buffer.
      expected_->region->ReplaceFile();
      const std::lock_guard lock(store_.mutex_);
      expected_->arrival = Arrival::kAwaited;
    }
    expected_.reset();
    store_.allocator_->NotifyChange();
  }

  transport::Contents contents() const override { return ContentsOf(*expected_->region); }

  void RecordTraffic(const v1::Traffic& traffic) override {
    const std::lock_guard lock(store_.mutex_);
    expected_->traffic = traffic;
  }

  absl::Status Commit(const std::string& /*checksum*/) override {
    const std::lock_guard lock(store_.mutex_);
    const auto found = store_.expected_.find(buffer_);
    if (found == store_.expected_.end() || found->second != expected_) {
      return absl::NotFoundError("the node no longer expects it");
    }
    expected_->arrival = Arrival::kComplete;
    committed_ = true;
    return absl::OkStatus();
  }

 private:
  MemoryStore& store_;
  const std::string buffer_;
  std::shared_ptr<Expected> expected_;
  bool committed_ = false;
};

class MemoryStore::Reader : public transport::Outgoing {
 public:
  Reader(MemoryStore& store, std::shared_ptr<Offered> offered)
      : store_(store), offered_(std::move(offered)) {}

  ~Reader() override {
    const std::lock_guard lock(store_.mutex_);
    --offered_->readers;
  }

  transport::Contents contents() const override { return ContentsOf(*offered_->region); }
  std::string checksum() const override { return ""; }

 private:
  MemoryStore& store_;
  const std::shared_ptr<Offered> offered_;
};

MemoryStore::MemoryStore(uint64_t budget_bytes)
    : allocator_(std::make_shared<RegionAllocator>(budget_bytes)) {}

void MemoryStore::Expect(const std::string& buffer, std::shared_ptr<Region> region) {
  auto expected = std::make_shared<Expected>(Expected{std::move(region)});
  const std::lock_guard lock(mutex_);
  expected_[buffer].swap(expected);
}

MemoryStore::Arrival MemoryStore::ArrivalOf(const std::string& buffer) const {
  const std::lock_guard lock(mutex_);
  const auto found = expected_.find(buffer);
  return found == expected_.end() ? Arrival::kAwaited : found->second->arrival;
}

v1::Traffic MemoryStore::TrafficOf(const std::string& buffer) const {
  const std::lock_guard lock(mutex_);
  const auto found = expected_.find(buffer);
  return found == expected_.end() ? v1::Traffic() : found->second->traffic;
}

void MemoryStore::Offer(const std::string& buffer, std::shared_ptr<Region> region,
                        absl::Time expiry) {
  auto offered = std::make_shared<Offered>(Offered{std::move(region), expiry});
  const std::lock_guard lock(mutex_);
  offered_[buffer].swap(offered);
}

size_t MemoryStore::offered() const {
  const std::lock_guard lock(mutex_);
  return offered_.size();
}

void MemoryStore::Drop(const std::string& buffer) {
  Release(buffer);
  decltype(expected_)::node_type dropped;
  const std::lock_guard lock(mutex_);
  dropped = expected_.extract(buffer);
}

void MemoryStore::Sweep(absl::Time now) {
  std::vector<std::string> expired;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [buffer, offered] : offered_) {
      if (offered->expiry <= now && offered->readers == 0) expired.push_back(buffer);
    }
  }
  for (const std::string& buffer : expired) Release(buffer);
  allocator_->Sweep(now);
}

absl::StatusOr<std::unique_ptr<transport::Incoming>> MemoryStore::BeginPut(
    const std::string& buffer, uint64_t size_bytes) {
  std::unique_lock lock(mutex_);
  const auto found = expected_.find(buffer);
  if (found == expected_.end()) return absl::NotFoundError("the node does not expect it");
  Expected& expected = *found->second;
  if (expected.arrival == Arrival::kComplete) {
    return absl::AlreadyExistsError("the node has it already");
  }
  if (expected.arrival == Arrival::kMoving) {
    return absl::UnavailableError("another transfer of it is under way");
  }
  if (expected.region->unusable()) {
    return absl::ResourceExhaustedError("the node could not replace its memory for it");
  }
  if (size_bytes != expected.region->bytes().size()) {
    return Invalid("it has ", size_bytes, " bytes and the node expects ",
                   expected.region->bytes().size());
  }
  expected.arrival = Arrival::kMoving;
  auto writer = std::make_unique<Writer>(*this, buffer, found->second);
  lock.unlock();
  allocator_->NotifyChange();
  return writer;
}

absl::StatusOr<std::unique_ptr<transport::Outgoing>> MemoryStore::BeginGet(
    const std::string& buffer) {
  const std::lock_guard lock(mutex_);
  const auto found = offered_.find(buffer);
  if (found == offered_.end()) {
    return absl::NotFoundError("the node does not have it; it may have expired");
  }
  ++found->second->readers;
  return std::make_unique<Reader>(*this, found->second);
}

void MemoryStore::Release(const std::string& buffer) {
  std::unique_lock lock(mutex_);
  auto released = offered_.extract(buffer);
  lock.unlock();
  if (released.empty()) return;
  released.mapped().reset();
  allocator_->NotifyChange();
}

}  // namespace encke::storage
