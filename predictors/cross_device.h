// A kernel's time on a device where it has not run, from how other kernels compare there.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "predictors/device_spec.h"
#include "predictors/statistics.h"

namespace encke::predictors {

// One workload of a kernel, on the kinds of device whose runs tell its time.
struct Profile {
  struct Entry {
    // Not null, and the same for the same hardware.
    const DeviceSpec* spec;
    LogTimeEstimate belief;
    // What the machine's rates alone would give.
    double log_estimate;
  };
  const Entry* On(const DeviceSpec* spec) const;

  Size size;
  std::vector<Entry> entries;
  // A kernel's profiles together weigh one.
  double weight = 1;
};

// Each device of `profile` is a witness, which counts for more the more steadily it has compared
// with `target` in `others`. Those count for more the more they resemble `profile`. Unset if there
// is no witness.
std::optional<LogTimeEstimate> Infer(const Profile& profile, const DeviceSpec& target,
                                     std::span<const Profile* const> others);

// By how much real kernels are slower on `target` than its rates say, as a logarithm, and how
// uncertain an estimate from counts is once that is allowed for.
std::optional<LogTimeEstimate> BiasOf(const DeviceSpec& target,
                                      std::span<const Profile* const> others);

}  // namespace encke::predictors
