// Whether one device can run one of a job's implementations.
#pragma once

#include <optional>
#include <string>

#include "broker/placement/device_pool.h"
#include "broker/placement/scheduling_class.h"

namespace encke::broker {

// Valid while the device and the demand are.
struct Candidate {
  const PoolDevice* device;
  const KernelVariant* variant;
  bool ported = false;
  // Set if what holds for the device holds for all of its cohort.
  bool for_class = false;

  // How many devices it holds for.
  size_t count() const { return for_class ? device->device_class->size() : 1; }
  bool Covers(const PoolDevice& other) const {
    return for_class ? other.device_class == device->device_class : &other == device;
  }
  const KernelNeeds& needs() const { return variant->needs(ported); }
  v1::Implementation implementation() const;
  bool operator==(const Candidate&) const = default;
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
  Candidate candidate;
  Cause cause;
  std::string reason;
};

// Whether Reject or a preference may treat members of the cohort differently.
bool MaySplit(const SchedulingClass& job_class, const DeviceClass& device_class);

// Unset if it can.
std::optional<Rejection> Reject(const SchedulingClass& job_class, const Candidate& candidate,
                                const DevicePool& pool);

}  // namespace encke::broker
