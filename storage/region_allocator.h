// Allocates shared memory and recycles it, since new pages take several times longer to fill.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/mapping.h"
#include "transport/rails/rdma/registration.h"
#include "transport/store.h"

namespace encke::storage {

// A mapped, page-aligned memory file. It returns to its allocator when its last reference goes.
class Region {
 public:
  int fd() const { return file_.get(); }
  // Has the requested size, which may be less than the file's.
  std::span<char> bytes() const { return mapping_.bytes().first(size_bytes_); }
  // The registrations are revoked when the file is replaced or freed.
  transport::Registrations& registrations() const { return registrations_; }
  transport::RegisteredMemory registered() const { return {bytes(), registrations_}; }

  // Puts a new, zeroed file behind the same descriptor and address, out of the reach of any process
  // that was passed the old one. If that fails, the region is unusable and is never recycled.
  void ReplaceFile();
  bool unusable() const { return unusable_; }

 private:
  friend class RegionAllocator;

  Region(std::string user, Fd file, Mapping mapping)
      : user_(std::move(user)), file_(std::move(file)), mapping_(std::move(mapping)) {}
  uint64_t capacity_bytes() const { return mapping_.bytes().size(); }

  const std::string user_;
  const Fd file_;
  const Mapping mapping_;
  mutable transport::Registrations registrations_;
  uint64_t size_bytes_ = 0;
  // Unset until the region is first recycled, and so while it is known to start as zeros.
  std::optional<absl::Time> returned_at_;
  std::atomic<bool> unusable_ = false;
};

// MemoryStore's allocator. Thread-safe, and its regions may outlive it.
class RegionAllocator : public std::enable_shared_from_this<RegionAllocator> {
 public:
  struct Need {
    uint64_t size_bytes;
    // If false, the region may hold bytes that the same user left in it.
    bool zeroed;
  };

  explicit RegionAllocator(uint64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  absl::StatusOr<std::vector<std::shared_ptr<Region>>> Allocate(const std::string& user,
                                                                const std::vector<Need>& needs);
  void Sweep(absl::Time now);

  void OnChange(std::function<void()> callback) { on_change_ = std::move(callback); }
  void NotifyChange() const { on_change_(); }

 private:
  using Regions = std::list<std::unique_ptr<Region>>;

  absl::StatusOr<std::vector<std::unique_ptr<Region>>> Reserve(const std::string& user,
                                                               const std::vector<Need>& needs);
  std::shared_ptr<Region> Share(std::unique_ptr<Region> region);
  void Recycle(std::unique_ptr<Region> region);

  // These need the mutex held. Freeing pages is slow, so callers free `evicted` after unlocking.
  std::unique_ptr<Region> TakeIdle(const std::string& user, uint64_t min_bytes, uint64_t max_bytes);
  void EvictOldest(Regions& evicted);

  const uint64_t budget_bytes_;
  std::function<void()> on_change_ = [] {};

  std::mutex mutex_;
  uint64_t used_bytes_ = 0;
  uint64_t idle_bytes_ = 0;
  // Oldest first.
  Regions idle_;
};

}  // namespace encke::storage
