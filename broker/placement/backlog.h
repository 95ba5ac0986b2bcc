// The jobs that wait for a device, queued by user and demand, and the walk that places them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "broker/placement/fair_share.h"
#include "broker/placement/planner.h"

namespace encke::broker {

class Backlog {
 public:
  // Work is made again when it is needed, rather than kept for all of a long backlog.
  using WorkOf = std::function<Work(const std::string& job)>;

  struct Placement {
    std::string job;
    v1::Decision decision;
  };

  struct Plan {
    std::vector<Placement> placements;
    // A job passed up a free device for a busy one. That may stop being right as time passes.
    bool provisional = false;
  };

  Backlog(const DevicePool& pool, const BufferCatalog& catalog, const FairShare& shares,
          WorkOf work_of)
      : pool_(pool), catalog_(catalog), shares_(shares), work_of_(std::move(work_of)) {}

  // `order` is unique, and ranks a user's jobs of one priority. `key` must stay in place until the
  // job is removed. `sender` is as in JobRecord.
  void Add(uint64_t order, const std::string& key, SchedulingClass job_class,
           const v1::Request& request, const std::string& sender, absl::Time now);
  // Does nothing if there is no such job.
  void Remove(uint64_t order);
  // No job of that sender is placed until each Pause has had its Resume.
  void Pause(const std::string& sender);
  void Resume(const std::string& sender);
  bool IsPaused(const std::string& sender) const { return pauses_.contains(sender); }
  // Must follow any change to the pool's devices, before another call.
  void Reassess(absl::Time now);

  // What to assign now. The jobs stay until they are removed.
  Plan Place(absl::Time now) const;
  // The jobs that are next in line for a busy device, and have inputs that could move there now.
  std::vector<std::pair<std::string, const PoolDevice*>> Upcoming(absl::Time now) const;
  bool Contains(uint64_t order) const { return queue_of_.contains(order); }
  // How a job stands behind those that are ahead of it, be it in the backlog or only imagined.
  v1::Decision Explain(uint64_t order, const SchedulingClass& job_class, const Work& work,
                       absl::Time now) const;
  // Whether any job could be placed there.
  bool Wants(const PoolDevice& device) const;
  // Why no device can run the job; empty if one can.
  std::string Blocked(uint64_t order) const;

  // The jobs whose patience has run out, and when the next one's will.
  std::vector<std::string> Overdue(absl::Time now) const;
  absl::Time NextOverdue() const;

 private:
  struct Waiting {
    const std::string* job;
    mutable std::unique_ptr<const Work> work;
    // How long it may wait while no device is eligible.
    absl::Duration timeout;
    bool has_inputs;
  };
  using Jobs = absl::btree_map<uint64_t, Waiting>;
  struct Queue {
    SchedulingClass job_class;
    Eligibility eligibility;
    Jobs jobs;
    std::string sender;
  };
  // A key starts with the queue's sender.
  using Queues = std::map<std::string, Queue>;
  // Higher priority first, then older.
  using Rank = std::pair<int64_t, uint64_t>;
  struct Cursor {
    const Queue* queue;
    Jobs::const_iterator job;
    size_t remaining;
  };

  // A user's queues that have an eligible device and are not paused, by the rank of their first
  // job.
  using Line = absl::btree_map<Rank, const Queue*>;
  struct Contender {
    FairShare::VirtualTime virtual_time;
    const Line* line;
  };
  // How far each queue has been planned, unless that is not at all.
  using Progress = absl::flat_hash_map<const Queue*, Cursor>;
  class Walk;

  // The users who have a line, beginning with the one whose turn it is.
  std::vector<Contender> Contenders() const;
  static Rank RankOf(const Queue& queue, uint64_t order);
  std::ranges::subrange<Queues::const_iterator> QueuesOf(const std::string& sender) const;
  void List(const Queue& queue);
  void Unlist(const Queue& queue);
  const Work& WorkAt(Jobs::const_iterator job) const;
  void SetDeviceDeadline(uint64_t order, const Waiting& waiting, bool blocked, absl::Time now);
  struct Visited {
    // If later jobs of its queue might be assigned, how many have been planned.
    size_t passed = 0;
    double seconds = 0;
  };
  // Plans the cursor's job. If `alone`, no other user's job comes between those of its queue.
  Visited Visit(const Cursor& cursor, bool alone, Planner& planner, Plan& plan) const;
  // Plans a line's jobs that rank before `rank`, up to about `most_seconds`. Returns their time.
  double PlanAhead(const Line& line, Rank rank, double most_seconds, Planner& planner,
                   size_t& visits) const;
  // Plans first the jobs that an FPGA is configured for, while their turn lasts.
  void Group(const PoolDevice& fpga, absl::Time now, Planner& planner, Progress& progress,
             Plan& plan) const;

  const DevicePool& pool_;
  const BufferCatalog& catalog_;
  const FairShare& shares_;
  const WorkOf work_of_;
  // How many jobs may have inputs to move.
  size_t with_inputs_ = 0;
  Queues queues_;
  absl::flat_hash_map<uint64_t, Queues::iterator> queue_of_;
  // By sender. None is 0.
  absl::flat_hash_map<std::string, size_t> pauses_;
  // By user. None is empty.
  std::map<std::string, Line> lines_;
  // When blocked jobs give up: in order, and by job.
  absl::btree_set<std::pair<absl::Time, uint64_t>> deadlines_;
  absl::flat_hash_map<uint64_t, absl::Time> deadline_of_;
};

}  // namespace encke::broker
