// Which devices may have a job, and why the others may not.
#pragma once

#include <string>
#include <vector>

#include "broker/demand.h"
#include "broker/pool.h"

namespace encke::broker {

struct Rejection {
  enum class Cause {
    // It has the wrong API, or the user ruled it out.
    kUnwanted,
    // The groups or the grid are too large for it.
    kLaunchSize,
    kIncapable,
    kUnavailable,
    kFailedBefore,
  };
  const PoolDevice* device;
  Cause cause;
  std::string reason;
};

// Valid until the pool's devices change.
struct Eligibility {
  // The devices to choose from: those of the first preference that has any, or else all that can.
  std::vector<const PoolDevice*> favoured;
  // These could run the job, but a preference passes them over.
  std::vector<const PoolDevice*> passed_over;
  std::vector<Rejection> rejected;
  // The preference that `favoured` meets, if any.
  std::string preference;
  // Why the preferences before it are not met.
  std::string fallback;

  static Eligibility Of(const Demand& demand, const Pool& pool);

  // One line on why no device is favoured.
  std::string WhyNone() const;
  // The launch is too large for every device that the job could otherwise use.
  bool LaunchIsImpossible() const;
};

}  // namespace encke::broker
