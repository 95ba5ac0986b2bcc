// The jobs that wait for a device, in one queue for each user and scheduling class.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/fair_share.h"
#include "broker/placement/eligibility.h"

namespace encke::broker {

class Backlog {
 public:
  // A job's Work is computed when a plan first reaches the job, to save memory in a long backlog.
  using WorkOf = std::function<Work(const std::string& job)>;

  struct Waiting {
    const std::string* key;
    mutable std::unique_ptr<const Work> work;
    // How long the job may wait while no device is eligible.
    absl::Duration timeout;
    bool has_inputs;
  };
  using Jobs = absl::btree_map<uint64_t, Waiting>;
  // Higher priority first, then older.
  using Rank = std::pair<int64_t, uint64_t>;
  struct Queue {
    Rank RankOf(Jobs::const_iterator job) const {
      return {-int64_t{job_class.priority}, job->first};
    }

    SchedulingClass job_class;
    Eligibility eligibility;
    Jobs jobs;
    std::string sender;
  };
  // One user's queues that have an eligible device and are not paused, by their first job's rank.
  using UserQueues = absl::btree_map<Rank, const Queue*>;
  struct User {
    FairShare::VirtualTime virtual_time;
    const UserQueues* queues;
  };

  Backlog(const DevicePool& pool, const FairShare& shares, WorkOf work_of)
      : pool_(pool), shares_(shares), work_of_(std::move(work_of)) {}

  // `order` is unique, and ranks a user's jobs of one priority. `key` must keep its address until
  // the job is removed. `sender` is JobRecord::Sender.
  void Add(uint64_t order, const std::string& key, SchedulingClass job_class,
           const v1::Request& request, const std::string& sender, absl::Time now);
  // Does nothing if there is no such job.
  void Remove(uint64_t order);
  // No job of that sender is placed until each Pause has had its Resume.
  void Pause(const std::string& sender);
  void Resume(const std::string& sender);
  bool IsPaused(const std::string& sender) const { return pauses_.contains(sender); }
  // Call this after any change to the pool's devices, before any other method.
  void UpdateEligibility(absl::Time now);

  // The users who have jobs that can be placed, beginning with the one whose turn it is.
  std::vector<User> Users() const;
  const std::map<std::string, UserQueues>& by_user() const { return by_user_; }
  JobToPlace JobAt(const Queue& queue, Jobs::const_iterator job) const;
  bool any_has_inputs() const { return with_inputs_ > 0; }
  bool HasJobFor(const PoolDevice& device) const;
  // Why no device can run the job; empty if one can.
  std::string WhyBlocked(uint64_t order) const;

  // The jobs whose --device-timeout has run out, and when the next one's will.
  std::vector<std::string> Overdue(absl::Time now) const;
  absl::Time NextOverdue() const;

 private:
  // A key starts with the queue's sender.
  using Queues = std::map<std::string, Queue>;

  std::ranges::subrange<Queues::const_iterator> QueuesOf(const std::string& sender) const;
  // Call Unlist before any change to a queue's first job, and List after. They update by_user_.
  void List(const Queue& queue);
  void Unlist(const Queue& queue);
  void SetDeviceDeadline(uint64_t order, const Waiting& waiting, bool blocked, absl::Time now);

  const DevicePool& pool_;
  const FairShare& shares_;
  const WorkOf work_of_;
  // How many jobs may have inputs to move.
  size_t with_inputs_ = 0;
  Queues queues_;
  absl::flat_hash_map<uint64_t, Queues::iterator> queue_of_;
  // The number of unmatched calls of Pause, for each sender that has any.
  absl::flat_hash_map<std::string, size_t> pauses_;
  // A user with no such queue has no entry.
  std::map<std::string, UserQueues> by_user_;
  // When each job with no eligible device times out: in order of time, and by the job's `order`.
  absl::btree_set<std::pair<absl::Time, uint64_t>> deadlines_;
  absl::flat_hash_map<uint64_t, absl::Time> deadline_of_;
};

}  // namespace encke::broker
