// Runs the scheduler against the space, and tells the broker's other parts what changed.
#pragma once

#include <functional>
#include <vector>

#include "broker/scheduler/scheduler.h"

namespace encke::broker {

class Core {
 public:
  using Observer = std::function<void(const tuplespace::Change&)>;

  explicit Core(tuplespace::Space& space, std::string store_secret = {});

  // `observer` hears every change from now on. It must not settle the core.
  void Subscribe(Observer observer) { observers_.push_back(std::move(observer)); }
  // Like Subscribe, but the observer first hears every stored tuple as written.
  void Replay(Observer observer);
  // Like Replay, but for one type of tuple. Stored tuples of other types are not visited.
  void Replay(const char* type, Observer observer);

  // Lets the scheduler act until it has nothing more to do.
  const Scheduler& Settle(absl::Time now);
  bool settled() const { return observed_ == space_.change_count(); }
  // As of the last Settle.
  const Scheduler& scheduler() const { return scheduler_; }
  predictors::ModelSet& models() { return scheduler_.models(); }
  // `planner` is called while the core settles, and so must not change the space.
  void SetTrialPlanner(JobTracker::TrialPlanner planner) {
    scheduler_.SetTrialPlanner(std::move(planner));
  }

  // For a transaction that was made from what the space holds now, and so cannot fail.
  void Commit(v1::Transaction transaction);

  tuplespace::Space& space() const { return space_; }

 private:
  tuplespace::Space& space_;
  Scheduler scheduler_;
  std::vector<Observer> observers_;
  uint64_t observed_ = 0;
};

}  // namespace encke::broker
