// A candidate is one device with one kernel variant or its port. Reject says why one cannot run.
#pragma once

#include <optional>
#include <string>

#include "broker/placement/device_pool.h"
#include "broker/placement/scheduling_class.h"

namespace encke::broker {

// It points into the device pool and a SchedulingClass, which must outlive it.
struct Candidate {
  const PoolDevice* device;
  const KernelVariant* variant;
  bool ported = false;
  // Set if the candidate stands for every member of the device's class.
  bool for_class = false;

  // How many devices it stands for.
  size_t count() const { return for_class ? device->device_class->size() : 1; }
  bool Covers(const PoolDevice& other) const {
    return for_class ? other.device_class == device->device_class : &other == device;
  }
  const KernelNeeds& needs() const { return variant->needs(ported); }
  bool operator==(const Candidate&) const = default;
};

struct Rejection {
  enum class Cause {
    // The device has the wrong API, or the user ruled it out.
    kUnwanted,
    // The groups or the grid are too large for the device.
    kLaunchSize,
    kIncapable,
    kUnavailable,
    kFailedBefore,
  };
  Candidate candidate;
  Cause cause;
  std::string reason;
};

// Whether Reject or a preference may treat members of the device class differently.
bool MaySplit(const SchedulingClass& job_class, const DeviceClass& device_class);

// Unset if the candidate can run the job.
std::optional<Rejection> Reject(const SchedulingClass& job_class, const Candidate& candidate,
                                const DevicePool& pool);

}  // namespace encke::broker
