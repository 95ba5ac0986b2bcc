// Guesses for what has not been measured. They only need to rank devices sensibly until it is.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/device.pb.h"

namespace encke::predictors {

inline constexpr double kLaunchSeconds = 10e-6;
inline constexpr double kBuildSeconds = 0.3;
// Between two workers: 10 Gbit/s, and what a fetch costs whatever its size.
inline constexpr double kLinkBytesPerSecond = 1.25e9;
inline constexpr double kFetchLatencySeconds = 500e-6;

// Never zero.
double NominalOperations(const v1::Workload& workload);

// From compute units, clock and kind. Never zero.
double NominalOperationsPerSecond(const v1::Device& device);

double NominalRunSeconds(const v1::Workload& workload, const v1::Device& device);

double NominalDataPathSeconds(uint64_t bytes);

// Moving `bulk_bytes` by the data path, and `device_bytes` between the host and the device.
double NominalTransferSeconds(uint64_t bulk_bytes, uint64_t device_bytes, const v1::Device& device);

// Equal for devices that compile and run a kernel alike.
std::string Hardware(const v1::Device& device);

}  // namespace encke::predictors
