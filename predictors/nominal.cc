#include "predictors/nominal.h"

#include <algorithm>

namespace encke::predictors {
namespace {

constexpr double kOperationsPerItem = 20;
constexpr double kDataPathBytesPerSecond = 2e9;
constexpr double kBusBytesPerSecond = 10e9;
constexpr double kBusLatencySeconds = 20e-6;

double LanesPerUnit(v1::Device::Kind kind) {
  switch (kind) {
    case v1::Device::GPU:
      return 64;
    case v1::Device::FPGA:
      return 8;
    default:
      return 4;
  }
}

}  // namespace

double NominalOperations(const v1::Workload& workload) {
  return 1 + static_cast<double>(workload.work_items()) * kOperationsPerItem +
         static_cast<double>(workload.bytes());
}

double NominalOperationsPerSecond(const v1::Device& device) {
  // Virtual machines often report no clock.
  const double hertz = device.clock_mhz() == 0 ? 2e9 : device.clock_mhz() * 1e6;
  return std::max(device.compute_units(), 1U) * LanesPerUnit(device.kind()) * hertz;
}

double NominalRunSeconds(const v1::Workload& workload, const v1::Device& device) {
  return kLaunchSeconds + NominalOperations(workload) / NominalOperationsPerSecond(device);
}

double NominalDataPathSeconds(uint64_t bytes) {
  return static_cast<double>(bytes) / kDataPathBytesPerSecond;
}

double NominalTransferSeconds(uint64_t bulk_bytes, uint64_t device_bytes,
                              const v1::Device& device) {
  const double path = NominalDataPathSeconds(bulk_bytes);
  if (device.kind() == v1::Device::CPU) return path;
  return path + kBusLatencySeconds + static_cast<double>(device_bytes) / kBusBytesPerSecond;
}

std::string Hardware(const v1::Device& device) {
  std::string hardware = device.name();
  for (const v1::Runtime& runtime : device.runtimes()) hardware += "|" + runtime.driver();
  return hardware;
}

}  // namespace encke::predictors
