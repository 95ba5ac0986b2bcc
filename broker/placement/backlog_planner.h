// Decides which jobs are placed first. It goes through the backlog in fair-share order, and has the
// JobPlanner choose a device for each job.
#pragma once

#include <string>
#include <vector>

#include "broker/placement/backlog.h"
#include "broker/placement/job_planner.h"

namespace encke::broker {

// An object serves for one call, since planning accumulates load on the devices.
class BacklogPlanner {
 public:
  struct Placement {
    std::string job;
    v1::Decision decision;
  };
  struct Plan {
    std::vector<Placement> placements;
    // A job passed up a free device for a busy one, which may stop being right as time passes.
    bool provisional = false;
  };

  BacklogPlanner(const Backlog& backlog, const DevicePool& pool, const BufferCatalog& catalog,
                 const FairShare& shares, absl::Time now)
      : backlog_(backlog), pool_(pool), shares_(shares), now_(now), planner_(pool, catalog, now) {}

  // The jobs to assign now.
  Plan Place() &&;
  // The jobs that are next in line for a busy device, and have inputs that could move there now.
  std::vector<std::pair<std::string, const PoolDevice*>> Upcoming() &&;
  // What would be decided for a job once the jobs ahead of it are planned. `order` is its place in
  // the backlog, or UINT64_MAX for a job that has not been submitted.
  v1::Decision Explain(uint64_t order, const SchedulingClass& job_class, const Work& work) &&;

 private:
  using Queue = Backlog::Queue;
  using Rank = Backlog::Rank;
  using UserQueues = Backlog::UserQueues;
  struct Cursor {
    const Queue* queue;
    Backlog::Jobs::const_iterator job = queue->jobs.begin();
    size_t remaining = queue->jobs.size();
  };
  // How far each queue has been planned. A queue that is absent has not been begun.
  using Progress = absl::flat_hash_map<const Queue*, Cursor>;
  class JobIterator;
  struct Planned {
    // How many jobs of the queue were planned. 0 means that the rest of the queue must wait too.
    size_t jobs = 0;
    double seconds = 0;
  };

  // Assigns or reserves a device for the cursor's job. `alone` means that no other user has jobs.
  Planned PlanJob(const Cursor& cursor, bool alone);
  // Reserves devices for a user's jobs before `rank`, up to about `most_seconds`. Returns the time.
  double PlanAhead(const UserQueues& queues, Rank rank, double most_seconds);
  // Saves reconfigurations: for a limited time, the jobs that the FPGA is configured for go ahead
  // of older ones. After that, the first job in line goes next.
  void BatchForFpga(const PoolDevice& fpga);

  const Backlog& backlog_;
  const DevicePool& pool_;
  const FairShare& shares_;
  const absl::Time now_;
  JobPlanner planner_;
  Progress progress_;
  Plan plan_;
  size_t visits_ = 0;
};

}  // namespace encke::broker
