// Parses and formats sizes and durations as people write them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace encke {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// 4096, 64KiB, 1.5 GiB, 8GB (powers of 1,000) or 8G (of 1,024), in any letter case.
absl::StatusOr<uint64_t> ParseBytes(absl::string_view text);

// 250ms, 10s, 1h30m, 7d, or a plain number of seconds. Never negative or infinite.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);

// To three significant digits: "1.5 MiB", "12.3 ms".
std::string FormatBytes(uint64_t bytes);
std::string FormatSeconds(double seconds);

}  // namespace encke
