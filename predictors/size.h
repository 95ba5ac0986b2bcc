// A workload as the models see it: the logarithms of what its time may depend on.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "encke/v1/device.pb.h"

namespace encke::predictors {

// Integer arguments follow the rest. Those past the twelfth only tell workloads apart.
enum Feature { kWorkItems, kGroupSize, kBytes, kOperations, kTraffic, kFirstScalar };
inline constexpr int kFeatures = kFirstScalar + 12;
using Features = std::array<double, kFeatures>;

std::string FeatureName(int feature);

// Of one launch.
struct Size {
  static Size Of(const v1::Workload& workload);

  Features logs{};
  // Equal for equal workloads.
  uint64_t identity = 0;
  double work_items = 1;
  // From the source if `counted`, and otherwise nominal.
  double operations = 1;
  double traffic_bytes = 0;
  bool counted = false;
  bool guessed = false;
};

uint64_t IdentityOf(const v1::Workload& workload);

// Equal for launches that a runtime compiles for only once.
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
