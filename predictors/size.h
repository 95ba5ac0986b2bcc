// The features of a workload: the logarithms of the quantities that its run time may depend on.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "encke/v1/device.pb.h"

namespace encke::predictors {

// The first twelve integer arguments are features too. Later ones only enter Size::identity.
enum Feature { kWorkItems, kGroupSize, kBytes, kOperations, kTraffic, kFirstScalar };
inline constexpr int kFeatures = kFirstScalar + 12;
using Features = std::array<double, kFeatures>;

std::string FeatureName(int feature);

// The size of one launch.
struct Size {
  static Size Of(const v1::Workload& workload);

  Features logs{};
  // A hash of the workload.
  uint64_t identity = 0;
  double work_items = 1;
  // `counted`: the two counts come from the kernel's source; otherwise they are nominal values.
  // `guessed`: the reader could not tell some loop's count, or did not see some of the code.
  double operations = 1;
  double traffic_bytes = 0;
  bool counted = false;
  bool guessed = false;
};

uint64_t IdentityOf(const v1::Workload& workload);

// A hash that is equal for launches that can share one compilation, on runtimes such as PoCL.
uint32_t ShapeOf(const v1::Workload& workload);

inline double Launches(const v1::Workload& workload) {
  return workload.launches() == 0 ? 1 : static_cast<double>(workload.launches());
}

// A measured launch.
struct Point {
  Size size;
  double log_seconds;
};

}  // namespace encke::predictors
