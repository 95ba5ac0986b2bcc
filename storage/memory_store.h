// The buffers that a worker expects from peers or offers to them, in shared memory. Thread-safe.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/region_allocator.h"
#include "transport/store.h"

namespace encke::storage {

// Describes a region for the transport. The caller keeps the region alive while that is in use.
transport::Contents ContentsOf(const Region& region);

class MemoryStore : public transport::Store {
 public:
  // Regions in use and idle ones together stay within the budget.
  explicit MemoryStore(uint64_t budget_bytes);

  using Need = RegionAllocator::Need;
  // Allocates all or none, so that two jobs cannot deadlock with half of what each needs. Returns
  // RESOURCE_EXHAUSTED if they exceed the budget, and UNAVAILABLE if they do not fit just now.
  absl::StatusOr<std::vector<std::shared_ptr<Region>>> Allocate(const std::string& user,
                                                                const std::vector<Need>& needs) {
    return allocator_->Allocate(user, needs);
  }

  // Lets one successful Put fill `region`. No other Put is accepted.
  void Expect(const std::string& buffer, std::shared_ptr<Region> region);
  enum class Arrival { kAwaited, kMoving, kComplete };
  // A failed Put leaves the buffer awaited and replaces the region's file, so pass the region's
  // descriptor on only once the buffer is complete.
  Arrival ArrivalOf(const std::string& buffer) const;
  // Empty unless the buffer is complete.
  v1::Traffic TrafficOf(const std::string& buffer) const;

  // Serves `region` to Gets until it is released or dropped, or has no reader after `expiry`.
  void Offer(const std::string& buffer, std::shared_ptr<Region> region, absl::Time expiry);
  size_t offered() const;

  // Forgets an expected or offered buffer. The file of an unfinished Put is never reused, since its
  // peer may still write to it.
  void Drop(const std::string& buffer);
  // Drops expired offers, and frees regions that have been idle for long. Call it now and then.
  void Sweep(absl::Time now);

  // `callback` runs on any thread, with no lock held, after a Put begins or ends, an offer is
  // removed, or memory is freed. Set it before first use.
  void OnChange(std::function<void()> callback) { allocator_->OnChange(std::move(callback)); }

  absl::StatusOr<std::unique_ptr<transport::Incoming>> BeginPut(const std::string& buffer,
                                                                uint64_t size_bytes) override;
  absl::StatusOr<std::unique_ptr<transport::Outgoing>> BeginGet(const std::string& buffer) override;
  void Release(const std::string& buffer) override;

 private:
  class Writer;
  class Reader;
  struct Expected {
    std::shared_ptr<Region> region;
    Arrival arrival = Arrival::kAwaited;
    v1::Traffic traffic;
  };
  struct Offered {
    std::shared_ptr<Region> region;
    absl::Time expiry;
    int readers = 0;
  };

  mutable std::mutex mutex_;
  // Shared with the transfers in progress.
  std::map<std::string, std::shared_ptr<Expected>> expected_;
  std::map<std::string, std::shared_ptr<Offered>> offered_;
  // Destroyed first, so that the regions above are freed without a callback.
  std::shared_ptr<RegionAllocator> allocator_;
};

}  // namespace encke::storage
