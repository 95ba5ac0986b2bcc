// When to pass up the earliest predicted finish: to avoid a risk, or to learn something.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "broker/placement/cost_estimate.h"
#include "broker/placement/eligibility.h"

namespace encke::broker {

// There must be a quote, and they stand for `choices`. Only a device that is `idle` gets a trial.
CostEstimate ChooseDevice(std::span<const CostEstimate> estimates, size_t choices,
                          const DevicePool& pool, const JobToPlace& job,
                          absl::FunctionRef<bool(const PoolDevice&)> idle);

}  // namespace encke::broker
