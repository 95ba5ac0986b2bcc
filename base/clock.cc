#include "base/clock.h"

#include <chrono>

#include "absl/time/clock.h"

namespace encke {

absl::Time Now() {
  static const auto steady_start = std::chrono::steady_clock::now();
  static const absl::Time wall_start = absl::Now();
  return wall_start + absl::FromChrono(std::chrono::steady_clock::now() - steady_start);
}

void PauseFor(absl::Duration duration) { absl::SleepFor(duration); }

}  // namespace encke
