// A device's measured or nominal rates, and the roofline model that predicts a time from them.
#pragma once

#include <cstdint>
#include <string>

#include "encke/v1/model.pb.h"
#include "predictors/size.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// Defaults until a link is measured: 10 Gbit/s between workers, and a fixed latency for any fetch.
inline constexpr double kLinkBytesPerSecond = 1.25e9;
inline constexpr double kClientBytesPerSecond = 2e9;
inline constexpr double kFetchLatencySeconds = 500e-6;

// Whether every figure is in the range that a real device could measure.
bool IsPlausible(const v1::Calibration& calibration);

struct DeviceSpec {
  static DeviceSpec Of(const v1::Device& device);
  static DeviceSpec Of(const v1::Model& model);

  // The launch overhead plus the greater of the times for arithmetic and for memory traffic.
  LogTimeEstimate Roofline(const Size& size) const;
  // The time to copy between the host's memory and the device's.
  double TransferSeconds(uint64_t bytes) const;

  std::string id;
  std::string hardware;
  v1::Device::Kind kind = v1::Device::KIND_UNSPECIFIED;
  // Where `rates` come from, least reliable first. kKind means defaults for a CPU, GPU or FPGA.
  enum class Source { kKind, kSpecification, kCalibration } source = Source::kKind;
  v1::Calibration rates;
};

// The variance of the log time on an uncalibrated device. Its interval reaches a factor of 1,000,
// since an emulator can be that much slower than its specification.
inline constexpr double kUncalibratedVariance = 4.2 * 4.2;

}  // namespace encke::predictors
