// Predicts a kernel's time on a target device where it has not run. Each device where it has run is
// a reference. The ratio of the target's time to a reference's is estimated from similar workloads
// of other kernels, and shrunk towards the ratio that the devices' rates give.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "predictors/device_spec.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// One workload of a kernel, with its time on each kind of hardware where that is well estimated.
struct Profile {
  struct Entry {
    // Not null. Entries for the same hardware have the same pointer.
    const DeviceSpec* spec;
    LogTimeEstimate estimate;
    // The log time by DeviceSpec::Roofline.
    double log_roofline;
  };
  const Entry* On(const DeviceSpec* spec) const;

  Size size;
  std::vector<Entry> entries;
  // The weights of a kernel's profiles sum to 1.
  double weight = 1;
};

// `others` are other kernels' profiles, weighted by their similarity to `profile`. A reference has
// more weight the more consistent its ratio to `target` is. Unset if there is no reference.
std::optional<LogTimeEstimate> InferAcrossDevices(const Profile& profile, const DeviceSpec& target,
                                                  std::span<const Profile* const> others);

// The logarithm of how much slower real kernels are on `target` than its roofline model says, and
// the variance of that model once the bias is corrected.
std::optional<LogTimeEstimate> BiasOf(const DeviceSpec& target,
                                      std::span<const Profile* const> others);

}  // namespace encke::predictors
