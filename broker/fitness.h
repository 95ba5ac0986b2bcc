// Whether one device can run one of a job's implementations.
#pragma once

#include <optional>
#include <string>

#include "broker/demand.h"
#include "broker/pool.h"

namespace encke::broker {

// Valid while the device and the demand are.
struct Pairing {
  const PoolDevice* device;
  const Way* way;
  bool ported = false;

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

// Unset if it can.
std::optional<Rejection> Reject(const Demand& demand, const Pairing& pairing, const Pool& pool);

}  // namespace encke::broker
