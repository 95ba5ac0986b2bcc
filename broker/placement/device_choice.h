// The final choice among a job's cost estimates. The earliest predicted finish wins, except to
// avoid a risk or to measure a device in a trial. docs/models.md#exploration has the rules.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "broker/placement/cost_estimate.h"
#include "broker/placement/eligibility.h"

namespace encke::broker {

// `estimates` is a non-empty shortlist of `choices` candidates. Only `idle` devices get trials.
CostEstimate ChooseDevice(std::span<const CostEstimate> estimates, size_t choices,
                          const DevicePool& pool, const JobToPlace& job,
                          absl::FunctionRef<bool(const PoolDevice&)> idle);

}  // namespace encke::broker
