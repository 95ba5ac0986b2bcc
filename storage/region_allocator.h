// Shared memory that is kept for reuse, since new pages take several times longer to fill.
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

// A page-aligned memory file from the pool, to which it returns with its last reference.
class Region {
 public:
  int fd() const { return file_.get(); }
  // Exactly as many as were asked for.
  std::span<char> bytes() const { return mapping_.bytes().first(size_bytes_); }
  // They are revoked when the region is renewed or returns to the pool.
  transport::Registrations& registrations() const { return registrations_; }
  transport::RegisteredMemory registered() const { return {bytes(), registrations_}; }

  // Puts a new, zeroed file behind the same descriptor and address, out of the reach of whoever
  // was handed the old one. If that fails, the region is spoiled and leaves the pool.
  void Renew();
  bool spoiled() const { return spoiled_; }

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
  // Unset while it is new, and so all zeros.
  std::optional<absl::Time> returned_at_;
  std::atomic<bool> spoiled_ = false;
};

// MemoryStore's allocator. Thread-safe, and its regions may outlive it.
class RegionAllocator : public std::enable_shared_from_this<RegionAllocator> {
 public:
  struct Need {
    uint64_t size_bytes;
    // Otherwise it may hold what the same user left there.
    bool zeroed;
  };

  explicit RegionAllocator(uint64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  absl::StatusOr<std::vector<std::shared_ptr<Region>>> Allocate(const std::string& user,
                                                                const std::vector<Need>& needs);
  // Frees the regions that have been idle for long.
  void Sweep(absl::Time now);

  void OnChange(std::function<void()> callback) { on_change_ = std::move(callback); }
  void NotifyChange() const { on_change_(); }

 private:
  using Regions = std::list<std::unique_ptr<Region>>;

  absl::StatusOr<std::vector<std::unique_ptr<Region>>> Reserve(const std::string& user,
                                                               const std::vector<Need>& needs);
  std::shared_ptr<Region> Lend(std::unique_ptr<Region> region);
  void TakeBack(std::unique_ptr<Region> region);

  // These need the mutex held. Freeing pages is slow, so the caller frees `evicted` after that.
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
