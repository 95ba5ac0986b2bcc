// Chooses a context's device, with the planner that places jobs, and says when it should move.
#pragma once

#include <string>

#include "broker/placement/matchmaker.h"
#include "encke/v1/context.pb.h"

namespace encke::broker {

// For one context at one instant.
class ContextPlanner {
 public:
  // With `earlier_run`, the context is expected to do as that one did.
  ContextPlanner(const Matchmaker& matchmaker, const BufferCatalog& catalog,
                 const v1::Context& context, absl::Time now,
                 const v1::Context* earlier_run = nullptr);

  // The decision may choose no device.
  v1::Decision Place();
  // After a Place that chose none: whether waiting for another device is unlikely to help.
  bool launch_is_impossible() const { return eligibility_.LaunchIsImpossible(); }
  v1::Api native_api() const { return job_class_.variants[0].facts->native.api; }

  // For a context that has a reservation. Each returns why it should leave its device, or else
  // nothing: because it may no longer run there, or because another would repay the move.
  std::string WhyIneligible() const;
  std::string WhyFasterElsewhere();

 private:
  bool IsPresentPlace(const Candidate& candidate) const;
  std::vector<CostEstimate> Estimates();

  const v1::Context& context_;
  const absl::Time now_;
  const DevicePool& pool_;
  JobPlanner planner_;
  SchedulingClass job_class_;
  Eligibility eligibility_;
  Work work_;
};

}  // namespace encke::broker
