// Plans one job at a time: estimates its finish time on each eligible device, has ChooseDevice
// (exploration.h) pick one, and records the reasons as a Decision.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "broker/buffers/catalog.h"
#include "broker/placement/cost_estimate.h"
#include "broker/placement/device_loads.h"
#include "broker/placement/eligibility.h"

namespace encke::broker {

// The entry in the device's queue for a job that `decision` placed.
Slot SlotFor(const std::string& job, uint64_t assignment_id, const v1::Decision& decision,
             double usual_build_seconds);

// Sees the pool at one instant, plus the load of the jobs that it has assigned or reserved since.
class JobPlanner {
 public:
  JobPlanner(const DevicePool& pool, const BufferCatalog& catalog, absl::Time now)
      : pool_(pool), catalog_(catalog), now_(now), loads_(now) {}

  // With kQuick, a device class that has no room is represented by the member that is free first.
  enum class Search { kFull, kQuick };
  // One estimate for each candidate. A candidate that stands for a device class gives several: the
  // members that are free first, and those that already have the job's inputs or its kernel.
  std::vector<CostEstimate> Estimates(std::span<const Candidate> candidates, const JobToPlace& job,
                                      Search search = Search::kFull);
  // Chooses among the job's preferred candidates, of which there must be at least one.
  CostEstimate Choose(const JobToPlace& job, Search search = Search::kFull);

  bool HasRoom(const PoolDevice& device) { return loads_.Of(device).HasRoom(); }
  // Whether any device that the candidate stands for has room.
  bool HasRoom(const Candidate& candidate);
  bool AnyHasRoom();
  bool CanAssign(const CostEstimate& estimate);
  void Assign(const CostEstimate& estimate);
  // `count` jobs will wait for this device, so no later job may be assigned ahead of them.
  void Reserve(const CostEstimate& estimate, size_t count);
  // Like Reserve, but the members of the device's class will share the jobs.
  void ReserveClass(const CostEstimate& estimate, size_t count);
  // Like Reserve, but all the preferred devices will share the jobs in proportion to their speed.
  void ReserveAcrossDevices(const JobToPlace& job, size_t count);
  // When the last of `count` jobs like this one would finish.
  static double FinishOfLast(const CostEstimate& estimate, size_t count);

  // Chooses a device, if any is eligible, and records the decision.
  v1::Decision Decide(const JobToPlace& job);
  // Records the decision for a choice that has already been made.
  v1::Decision MakeDecision(const CostEstimate& best, const JobToPlace& job);
  // A job whose primary attempt has run far past its prediction.
  struct Straggler {
    // How long that attempt has run.
    double seconds;
    // That attempt was a trial, or the first such run on its device.
    bool exploratory;
    // The devices that the speculative attempt must avoid, since they have had the job.
    std::vector<std::string> tried;
  };
  // Chooses a device that should need less time than the straggler has taken. There may be none.
  v1::Decision DecideSpeculative(const JobToPlace& job, const Straggler& straggler);

 private:
  CostEstimate EstimateOn(const Candidate& candidate, const JobToPlace& job);
  std::vector<const PoolDevice*> Shortlist(const Candidate& candidate, const Work& work,
                                           Search search);
  bool SuitsSpeculation(const CostEstimate& estimate, const Straggler& straggler);
  // The device's load, updated with the kernel that the estimated job will build and load there.
  DeviceLoad& LoadAfter(const CostEstimate& estimate);
  void AddTransfers(CostEstimate& estimate, const JobToPlace& job) const;

  const DevicePool& pool_;
  const BufferCatalog& catalog_;
  absl::Time now_;
  DeviceLoads loads_;
};

}  // namespace encke::broker
