// Runs the predictors' long fits on another thread, one at a time, so that the loop never waits for
// one. The two threads share no mutable state.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "predictors/model_set.h"
#include "rpc/background.h"

namespace encke::broker {

class ModelFitter {
 public:
  ModelFitter(rpc::Loop& loop, predictors::ModelSet& models) : models_(models), background_(loop) {}

  // Calls `then` once the kernels' fits include every run that is known now. It stops waiting after
  // a timeout, and does not wait at all if there are too many waiters.
  void AfterFits(std::vector<std::string> kernels, absl::Time now, std::function<void()> then);

  // Returns when it must next run. The end of a fit also wakes the loop.
  absl::Time Turn(absl::Time now);

 private:
  struct Waiter {
    std::vector<std::string> kernels;
    uint64_t version;
    absl::Time deadline;
    std::function<void()> then;
  };

  bool IsDone(Waiter& waiter, absl::Time now) const;
  // Starts a fit of at least this priority. Returns its estimated time, or zero if none started.
  absl::Duration Begin(predictors::FitPriority least);

  predictors::ModelSet& models_;
  std::vector<Waiter> waiters_;
  // When a fit may next begin for a kernel that has new runs, and for one that is not in use.
  absl::Time new_runs_from_ = absl::InfinitePast();
  absl::Time unused_from_ = absl::InfinitePast();
  rpc::Background background_;
};

}  // namespace encke::broker
