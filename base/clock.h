#pragma once

#include "absl/time/time.h"

namespace encke {

// The wall time at which the process started, plus the monotonic time since. It never jumps, so it
// serves for deadlines, and is close enough to the wall clock for stored timestamps.
absl::Time Now();

void PauseFor(absl::Duration duration);

inline absl::Time After(absl::Duration duration) { return Now() + duration; }

inline double SecondsSince(absl::Time start) { return absl::ToDoubleSeconds(Now() - start); }

}  // namespace encke
