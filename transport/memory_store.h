// A worker's buffers, in shared memory. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "transport/store.h"

namespace encke::transport {

// A page-aligned memory file from the pool, to which it returns with its last reference.
class Region {
 public:
  int fd() const;
  // Exactly as many as were asked for.
  std::span<char> bytes() const;
};

class MemoryStore : public Store {
 public:
  // Regions in use and idle ones together stay within the budget.
  explicit MemoryStore(uint64_t budget_bytes);

  struct Need {
    uint64_t size_bytes;
    // Otherwise it may hold what the same user left there.
    bool zeroed;
  };
  // All of them or none, so that two jobs cannot deadlock on half of what each needs.
  // RESOURCE_EXHAUSTED if they exceed the budget; UNAVAILABLE if they do not fit just now.
  absl::StatusOr<std::vector<std::shared_ptr<Region>>> Allocate(const std::string& user,
                                                                const std::vector<Need>& needs);

  // Lets one successful Put fill `region`. No other Put is accepted.
  void Expect(const std::string& buffer, std::shared_ptr<Region> region);
  enum class Arrival { kAwaited, kMoving, kComplete };
  // A Put that fails leaves the buffer awaited.
  Arrival ArrivalOf(const std::string& buffer) const;

  // Serves `region` to Gets until it is released or dropped, or is not asked for until `expiry`.
  void Offer(const std::string& buffer, std::shared_ptr<Region> region, absl::Time expiry);
  size_t offered() const;

  // Forgets an expected or offered buffer. A region whose Put had not finished is never reused,
  // since its peer may still write to it.
  void Drop(const std::string& buffer);
  // Drops expired offers, and frees regions that have been idle for long. Call it now and then.
  void Sweep(absl::Time now);

  // Called on any thread, with no lock held, after a Put begins or ends, an offer goes, or memory
  // is freed. Set it before anything else.
  void OnChange(std::function<void()> callback);
};

}  // namespace encke::transport
