// The limits that Retention applies.
#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "base/units.h"

namespace encke::broker {

// Beyond this, the models that have gone longest without a run are forgotten.
inline constexpr uint64_t kMaxModelBytes = 32 * kMiB;

struct RetentionLimits {
  // Unpinned results are forgotten, oldest first, once any of these three limits is passed. The
  // newest is never forgotten for its size.
  absl::Duration age = absl::Hours(7 * 24);
  // Results, decisions and kernels.
  uint64_t record_bytes = 256 * kMiB;
  // Large outputs in the broker's store.
  uint64_t buffer_bytes = 64 * kGiB;

  // The only limit for a result that has not been fetched, or whose job still keeps a buffer.
  absl::Duration pinned_age = absl::InfiniteDuration();
  // How long a client that has fallen silent keeps its buffers.
  absl::Duration silent_client = absl::Hours(1);
};

}  // namespace encke::broker
