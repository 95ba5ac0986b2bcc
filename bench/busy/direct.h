// Launches a kernel in this process, with no pool, as the baseline for a chain of jobs.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace encke::bench {

// The kernel is `churn(const uint* in, uint* out, int rounds)`, with a work-item for each element.
inline constexpr size_t kChurnElements = 16384;
inline constexpr size_t kChurnGroup = 128;

// Returns the seconds for that many launches in a row, each reading what the previous one wrote.
using DirectLauncher = std::function<absl::StatusOr<double>(int32_t rounds, int launches)>;

// Both use the first device of that name.
absl::StatusOr<DirectLauncher> DirectOpenCl(const std::string& device_name, const char* source);
absl::StatusOr<DirectLauncher> DirectCuda(const std::string& device_name, const char* source);

}  // namespace encke::bench
