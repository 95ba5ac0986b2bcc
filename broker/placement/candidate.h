// Whether one device can run one of a job's implementations.
#pragma once

#include <optional>
#include <string>

#include "broker/placement/scheduling_class.h"
#include "broker/placement/device_pool.h"

namespace encke::broker {

// Valid while the device and the demand are.
struct Pairing {
  const PoolDevice* device;
  const Way* way;
  bool ported = false;
  // Set if what holds for the device holds for all of its cohort.
  bool for_cohort = false;

  // How many devices it holds for.
  size_t count() const { return for_cohort ? device->cohort->size() : 1; }
  bool Covers(const PoolDevice& other) const {
    return for_cohort ? other.cohort == device->cohort : &other == device;
  }
  const KernelNeeds& needs() const { return way->needs(ported); }
  v1::Implementation implementation() const;
  bool operator==(const Pairing&) const = default;
};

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
  Pairing pairing;
  Cause cause;
  std::string reason;
};

// Whether Reject or a preference may treat members of the cohort differently.
bool Divides(const Demand& demand, const Cohort& cohort);

// Unset if it can.
std::optional<Rejection> Reject(const Demand& demand, const Pairing& pairing, const Pool& pool);

}  // namespace encke::broker
