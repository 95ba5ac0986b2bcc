// A launch's sizes, checked against a device and a kernel.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "encke/v1/job.pb.h"

namespace encke::executor {

// Dimensions that are not used hold 1.
using Sizes = std::array<uint64_t, 3>;

inline uint64_t RoundUp(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

struct Geometry {
  int dimensions = 1;
  Sizes global = {1, 1, 1};
  // Unset if the runtime chooses.
  std::optional<Sizes> local;
  Sizes offset = {0, 0, 0};
};

absl::StatusOr<Geometry> ReadGeometry(const v1::Launch& launch);

// An error names the limit that is exceeded. `kernel_max_group_size` can be below the device's.
absl::Status CheckGroups(const Sizes& global, const Sizes& local, const v1::Runtime& runtime,
                         uint64_t kernel_max_group_size);

// As users type them: "16,16".
std::string FormatSizes(const Sizes& sizes);

}  // namespace encke::executor
