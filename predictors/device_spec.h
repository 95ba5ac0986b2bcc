// What is known of a device before it has run a user's kernel, and what follows from that.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/model.pb.h"
#include "predictors/size.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// Until they are measured. Between two workers: 10 Gbit/s, and what any fetch costs.
inline constexpr double kLinkBytesPerSecond = 1.25e9;
inline constexpr double kClientBytesPerSecond = 2e9;
inline constexpr double kFetchLatencySeconds = 500e-6;

// Equal for devices that compile and run a kernel alike.
std::string Hardware(const v1::Device& device);

// Whether every figure is one that a device could have shown.
bool IsPlausible(const v1::Calibration& calibration);

struct DeviceSpec {
  static DeviceSpec Of(const v1::Device& device);
  static DeviceSpec Of(const v1::Model& model);

  // From the counts in the source, or else from the size of the launch.
  LogTimeEstimate Estimate(const Size& size) const;
  // Between the host's memory and the device's.
  double TransferSeconds(uint64_t bytes) const;

  std::string id;
  std::string hardware;
  v1::Device::Kind kind = v1::Device::KIND_UNSPECIFIED;
  // Where `rates` come from.
  enum class Source { kKind, kSpecification, kCalibration } source = Source::kKind;
  v1::Calibration rates;
};

// The variance of a logarithm whose interval reaches to 1,000 times, as an emulator is slower than
// its specification.
inline constexpr double kUnmeasuredDoubt = 4.2 * 4.2;

}  // namespace encke::predictors
