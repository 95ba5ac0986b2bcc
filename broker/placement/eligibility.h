// Which devices may have a job, and why the others may not.
#pragma once

#include <string>
#include <vector>

#include "broker/placement/candidate.h"

namespace encke::broker {

// Valid while the demand is, until the pool's devices change. In a large pool, most entries stand
// for a whole cohort.
struct Eligibility {
  // What to choose from, device by device: those of the first preference that has any, or else all
  // that can run.
  std::vector<Candidate> preferred;
  // These could run the job, but a preference passes them over.
  std::vector<Candidate> passed_over;
  std::vector<Rejection> rejected;
  // The preference that `favoured` meets, if any.
  std::string preference;
  // Why the preferences before it are not met.
  std::string fallback;

  static Eligibility Of(const SchedulingClass& job_class, const DevicePool& pool);

  bool Prefers(const PoolDevice& device) const;
  // One line on why no device is favoured.
  std::string WhyNone() const;
  // The launch is too large for every device that the job could otherwise use.
  bool LaunchIsImpossible() const;
};

// All that the choice of a device needs to know about one job.
struct JobToPlace {
  const SchedulingClass& job_class;
  const Eligibility& eligibility;
  const Work& work;
};

}  // namespace encke::broker
