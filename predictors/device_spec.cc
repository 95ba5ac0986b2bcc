#include "predictors/device_spec.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "proto/runtimes.h"

namespace encke::predictors {
namespace {

// Standard deviations of the roofline's log time on a calibrated device.
constexpr double kCountedDeviation = 1;
constexpr double kGuessedDeviation = 2;
constexpr double kUncountedDeviation = 3;
// Real kernels reach only about this fraction of the calibration kernel's peak rate.
constexpr double kShareOfPeak = 0.5;

v1::Calibration Nominal(v1::Device::Kind kind, uint32_t compute_units, uint32_t clock_mhz) {
  const bool cpu = kind == v1::Device::CPU;
  const double lanes = kind == v1::Device::GPU ? 64 : (cpu ? 4 : 8);
  // Virtual machines often report no clock.
  const double hertz = clock_mhz == 0 ? 2e9 : clock_mhz * 1e6;
  v1::Calibration rates;
  rates.set_launch_seconds(10e-6);
  rates.set_handling_seconds(50e-6);
  rates.set_operations_per_second(std::max(compute_units, 1U) * lanes * hertz);
  rates.set_serial_operations_per_second(hertz);
  rates.set_memory_bytes_per_second(kind == v1::Device::GPU ? 300e9 : 20e9);
  rates.set_transfer_bytes_per_second(cpu ? 1e12 : 10e9);
  rates.set_build_seconds(0.3);
  rates.set_reconfigure_seconds(kind == v1::Device::FPGA ? 2 : 0);
  return rates;
}

}  // namespace

bool IsPlausible(const v1::Calibration& calibration) {
  const std::array rates = {
      calibration.operations_per_second(), calibration.serial_operations_per_second(),
      calibration.memory_bytes_per_second(), calibration.transfer_bytes_per_second()};
  const std::array times = {calibration.launch_seconds(), calibration.handling_seconds(),
                            calibration.build_seconds(), calibration.shape_build_seconds(),
                            calibration.reconfigure_seconds()};
  return calibration.launch_seconds() > 0 &&
         std::ranges::all_of(rates, [](double rate) { return rate >= 1 && rate < 1e20; }) &&
         std::ranges::all_of(times, [](double time) { return time >= 0 && time < 1e6; });
}

DeviceSpec DeviceSpec::Of(const v1::Device& device) {
  const bool calibrated = IsPlausible(device.calibration());
  const Source nominal = device.compute_units() > 0 ? Source::kSpecification : Source::kKind;
  return {device.id(), schema::Hardware(device), device.kind(),
          calibrated ? Source::kCalibration : nominal,
          calibrated ? device.calibration()
                     : Nominal(device.kind(), device.compute_units(), device.clock_mhz())};
}

DeviceSpec DeviceSpec::Of(const v1::Model& model) {
  const bool calibrated = IsPlausible(model.calibration());
  return {model.device(), model.hardware(), model.kind(),
          calibrated ? Source::kCalibration : Source::kKind,
          calibrated ? model.calibration() : Nominal(model.kind(), 16, 0)};
}

LogTimeEstimate DeviceSpec::Roofline(const Size& size) const {
  // A launch too small to fill the device is limited by the speed of each work-item.
  const double speed = std::min(rates.operations_per_second(),
                                rates.serial_operations_per_second() * size.work_items);
  // Most loads of a loop hit a cache, so only the buffers are sure to cross the memory's bus.
  const double bytes = std::min(size.traffic_bytes, std::exp(size.logs[kBytes]));
  const double seconds = rates.launch_seconds() + std::max(size.operations / speed / kShareOfPeak,
                                                           bytes / rates.memory_bytes_per_second());
  const double counts =
      size.counted ? (size.guessed ? kGuessedDeviation : kCountedDeviation) : kUncountedDeviation;
  return {std::log(seconds),
          source == Source::kCalibration ? Square(counts) : kUncalibratedVariance};
}

double DeviceSpec::TransferSeconds(uint64_t bytes) const {
  return static_cast<double>(bytes) / rates.transfer_bytes_per_second();
}

}  // namespace encke::predictors
