// Earliest predicted finish: the one place where a device is chosen.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "broker/buffers/catalog.h"
#include "broker/placement/cost_estimate.h"
#include "broker/placement/device_loads.h"
#include "broker/placement/eligibility.h"

namespace encke::broker {

// The queue entry for a job that `decision` placed.
Slot SlotFor(const std::string& job, uint64_t assignment_id, const v1::Decision& decision,
             double usual_build_seconds);

// Plans jobs one after another against the pool as it is at one instant, remembering the load
// that each adds.
class JobPlanner {
 public:
  JobPlanner(const DevicePool& pool, const BufferCatalog& catalog, absl::Time now)
      : pool_(pool), catalog_(catalog), now_(now), loads_(now) {}

  // With kQuick, a cohort that has no room is known only by the member that is free first.
  enum class Search { kFull, kQuick };
  // One for each pairing. For a cohort: the members that are free first, and those that may be
  // quicker for having the job's inputs or its kernel.
  std::vector<CostEstimate> Estimates(std::span<const Candidate> candidates, const JobToPlace& job,
                                      Search search = Search::kFull);
  // The best of the favoured devices, of which there must be one.
  CostEstimate Choose(const JobToPlace& job, Search search = Search::kFull);

  bool HasRoom(const PoolDevice& device) { return loads_.Of(device).HasRoom(); }
  // Whether any device that it holds for has.
  bool HasRoom(const Candidate& candidate);
  bool AnyHasRoom();
  bool CanAssign(const CostEstimate& estimate);
  void Assign(const CostEstimate& estimate);
  // `count` jobs will wait for this device, so no later job may be assigned ahead of them.
  void Reserve(const CostEstimate& estimate, size_t count);
  // The same for jobs that the members of the device's cohort will share.
  void ReserveClass(const CostEstimate& estimate, size_t count);
  // The same for jobs that the favoured devices will share in proportion to their speed.
  void ReserveAcrossDevices(const JobToPlace& job, size_t count);
  // When the last of `count` jobs like this one would finish.
  static double FinishOfLast(const CostEstimate& estimate, size_t count);

  // The record of what Choose gives now.
  v1::Decision Decide(const JobToPlace& job);
  // The same for a choice that has been made.
  v1::Decision MakeDecision(const CostEstimate& best, const JobToPlace& job);
  // A job whose first attempt is late.
  struct Straggler {
    // For how long that has run.
    double seconds;
    // It was placed on a guess, or as a trial.
    bool exploratory;
    // The devices that have had an attempt that may not be repeated.
    std::vector<std::string> tried;
  };
  // The same for a second attempt, which should take less than the first has. It may choose none.
  v1::Decision DecideSpeculative(const JobToPlace& job, const Straggler& straggler);

 private:
  CostEstimate EstimateOn(const Candidate& candidate, const JobToPlace& job);
  std::vector<const PoolDevice*> Shortlist(const Candidate& candidate, const Work& work,
                                           Search search);
  bool SuitsSpeculation(const CostEstimate& estimate, const Straggler& straggler);
  // The device's load, with what the quoted job will have built and loaded there.
  DeviceLoad& LoadAfter(const CostEstimate& estimate);
  void AddTransfers(CostEstimate& estimate, const JobToPlace& job) const;

  const DevicePool& pool_;
  const BufferCatalog& catalog_;
  absl::Time now_;
  DeviceLoads loads_;
};

}  // namespace encke::broker
