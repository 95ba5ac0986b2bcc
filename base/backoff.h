#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace encke {

// Exponential backoff: the pauses between tries double from `first` up to `longest`.
class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration longest) : first_(first), longest_(longest) {}

  // Moves on to the next pause, and returns it.
  absl::Duration Next() { return current_ = std::clamp(2 * current_, first_, longest_); }
  // Zero before the first call of Next, and after a Reset.
  absl::Duration current() const { return current_; }
  void Reset() { current_ = absl::ZeroDuration(); }

 private:
  absl::Duration first_;
  absl::Duration longest_;
  absl::Duration current_;
};

}  // namespace encke
