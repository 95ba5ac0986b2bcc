#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "base/units.h"

namespace encke::broker {

// Beyond this, the models that have gone longest without a run are forgotten.
inline constexpr uint64_t kMaxModelBytes = 32 * kMiB;

// Finished jobs are forgotten, oldest first, once any of these is passed. The newest is never
// forgotten for its size.
struct RetentionLimits {
  absl::Duration age = absl::Hours(7 * 24);
  // Results, decisions and kernels, which are held in memory too.
  uint64_t record_bytes = 256 * kMiB;
  // Large outputs in the broker's store.
  uint64_t buffer_bytes = 64 * kGiB;
};

}  // namespace encke::broker
