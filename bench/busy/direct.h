// Launches a kernel in this process, with no pool: the pace that a chain of jobs should keep.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"

namespace encke::bench {

// The kernel is `churn(const uint* in, uint* out, int rounds)`, with a work-item for each element.
inline constexpr size_t kChurnElements = 16384;
inline constexpr size_t kChurnGroup = 128;

// The seconds for that many launches in a row, each reading what the one before wrote.
using Direct = std::function<absl::StatusOr<double>(int32_t rounds, int launches)>;

// On the first device of that name.
absl::StatusOr<Direct> DirectOpenCl(const std::string& device_name, const char* source);
absl::StatusOr<Direct> DirectCuda(const std::string& device_name, const char* source);

}  // namespace encke::bench
