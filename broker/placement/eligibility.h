// Which devices may run a scheduling class's jobs, and why the others may not.
#pragma once

#include <string>
#include <vector>

#include "broker/placement/candidate.h"

namespace encke::broker {

// Valid while its SchedulingClass is, until the pool's devices change. In a large pool, most
// candidates stand for a whole device class.
struct Eligibility {
  // The candidates that meet the first --prefer that any meets, or else all that can run the job.
  // Those of one device are adjacent.
  std::vector<Candidate> preferred;
  // These could run the job, but a preference passes them over.
  std::vector<Candidate> passed_over;
  std::vector<Rejection> rejected;
  // The --prefer selector that `preferred` meets, if any.
  std::string preference;
  // Why the earlier preferences are not met.
  std::string fallback;

  static Eligibility Of(const SchedulingClass& job_class, const DevicePool& pool);

  bool Prefers(const PoolDevice& device) const;
  // One line on why `preferred` is empty.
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
