// Turns tuple changes and a clock into tuple transactions, by stepping its parts in turn: the
// JobTracker (each job's life), the BufferManager (pool buffers and their recovery), the Matchmaker
// (the choice of devices), the ContextTracker, Stragglers and Prefetches. It has no threads,
// sockets or randomness, and rebuilds everything but the users' recent shares from a snapshot of
// the space.
#pragma once

#include <string>
#include <vector>

#include "broker/contexts/context_tracker.h"
#include "broker/scheduler/prefetches.h"
#include "broker/scheduler/stragglers.h"

namespace encke::broker {

class Scheduler {
 public:
  // With a `store_secret`, assignments carry grants for the broker's store.
  Scheduler(const tuplespace::Space& space, std::string store_secret)
      : buffers_(space, std::move(store_secret)),
        tracker_(space, buffers_, matchmaker_),
        contexts_(space, buffers_.catalog, matchmaker_),
        prefetches_(space, tracker_.table(), matchmaker_, buffers_.catalog) {}

  void Observe(const tuplespace::Change& change);
  // The caller applies these, lets the changes be observed, and steps again until there are none.
  // The scheduler is then settled.
  std::vector<v1::Transaction> Step(absl::Time now);
  absl::Time NextStep() const;

  predictors::ModelSet& models() { return matchmaker_.pool().models(); }
  void SetTrialPlanner(JobTracker::TrialPlanner planner) {
    tracker_.SetTrialPlanner(std::move(planner));
  }
  // The rest are for a settled scheduler.
  const JobTracker& tracker() const { return tracker_; }
  const JobExplainer& explainer() const { return tracker_.explainer(); }
  const Matchmaker& matchmaker() const { return matchmaker_; }
  const DevicePool& pool() const { return matchmaker_.pool(); }
  const BufferCatalog& catalog() const { return buffers_.catalog; }

 private:
  std::vector<v1::Transaction> ReconcileJobs(absl::Time now);
  std::vector<v1::Transaction> PlaceJobs(absl::Time now);

  BufferManager buffers_;
  Matchmaker matchmaker_{buffers_.catalog,
                         [this](const std::string& key) { return tracker_.WorkOf(key); }};
  JobTracker tracker_;
  ContextTracker contexts_;
  Stragglers stragglers_{tracker_, matchmaker_, buffers_.catalog};
  Prefetches prefetches_;
};

}  // namespace encke::broker
