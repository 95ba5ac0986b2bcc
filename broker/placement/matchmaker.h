// Chooses devices for the jobs that are ready to run. It knows the devices, their queues and the
// users' shares, and nothing of attempts, reports or retries: those are jobs/job_tracker.h's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "broker/placement/backlog_planner.h"

namespace encke::broker {

class Matchmaker {
 public:
  Matchmaker(const BufferCatalog& catalog, Backlog::WorkOf work_of)
      : catalog_(catalog), backlog_(pool_, shares_, std::move(work_of)) {}

  void Observe(const tuplespace::Change& change);
  // Must come first in each step, since the devices may have changed.
  void Refresh(absl::Time now);

  // The jobs that wait for a device. After changing it, call PlaceSoon.
  Backlog& backlog() { return backlog_; }
  const Backlog& backlog() const { return backlog_; }
  DevicePool& pool() { return pool_; }
  const DevicePool& pool() const { return pool_; }

  void PlaceSoon() { next_placement_ = absl::InfinitePast(); }
  absl::Time next_placement() const { return next_placement_; }
  // The jobs to assign now, which stay in the backlog until they are removed.
  std::vector<BacklogPlanner::Placement> Place(absl::Time now);
  // Where a straggler's speculative attempt should run. It may choose no device.
  v1::Decision PlaceSpeculative(const SchedulingClass& job_class, const v1::Request& request,
                                const JobPlanner::Straggler& straggler, absl::Time now) const;
  // For questions about the backlog as it is at this instant.
  BacklogPlanner PlannerAt(absl::Time now) const {
    return {backlog_, pool_, catalog_, shares_, now};
  }

  // Puts an attempt in the queue of the device that `decision` chose, and charges its user for it.
  // `position` orders that queue. Returns whether the attempt is brief, as in Slot.
  bool Occupy(const std::string& key, const v1::Request& request, const v1::Decision& decision,
              uint64_t position, absl::Time now);
  // Takes the attempt out again, and corrects the charge. The device may have gone.
  void Release(const std::string& key, const std::string& device, absl::Time now);

  SchedulingClass ClassOf(const v1::Request& request,
                          std::vector<FailedAttempt> failed_attempts = {}) const;
  // An error if the launch is too large for every device that the request could use.
  absl::Status CheckLaunch(const v1::Request& request) const;

 private:
  const BufferCatalog& catalog_;
  DevicePool pool_;
  FairShare shares_;
  Backlog backlog_;
  // By the kernel's hash.
  absl::flat_hash_map<std::string, std::shared_ptr<const KernelFacts>> kernels_;
  bool devices_changed_ = false;
  absl::Time next_placement_ = absl::InfiniteFuture();
};

}  // namespace encke::broker
