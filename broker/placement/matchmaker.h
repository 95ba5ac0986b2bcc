// The entry point of placement, which chooses devices for the jobs that are ready to run. The
// Matchmaker owns the state (devices, backlog and fair shares) and decides when to plan. Attempts,
// reports and retries belong to jobs/job_tracker.h. Each pass goes through three layers:
// 1. BacklogPlanner decides which job's turn it is.
// 2. JobPlanner estimates that job's finish time on each device that its Eligibility allows.
// 3. ChooseDevice, in exploration.h, picks one of those estimates.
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

  // After changing the backlog, call PlaceSoon.
  Backlog& backlog() { return backlog_; }
  const Backlog& backlog() const { return backlog_; }
  DevicePool& pool() { return pool_; }
  const DevicePool& pool() const { return pool_; }

  void PlaceSoon() { next_placement_ = absl::InfinitePast(); }
  absl::Time next_placement() const { return next_placement_; }
  // Returns the jobs to assign now. They stay in the backlog until the caller removes them.
  std::vector<BacklogPlanner::Placement> Place(absl::Time now);
  // Decides where a straggler's speculative attempt should run. It may choose no device.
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
  // Undoes Occupy, and corrects the charge to the time really used. The device may have gone.
  void Release(const std::string& key, const std::string& device, absl::Time now);

  // Charges a user for the time that a worker has measured for a context.
  void Charge(const std::string& user, double seconds) { shares_.Charge(user, seconds); }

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
