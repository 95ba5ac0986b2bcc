// Makes the predictors' long fits on a thread of their own, so that the loop never waits for one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "predictors/model_set.h"
#include "rpc/background.h"

namespace encke::broker {

// Used on the loop's thread. The other thread has one fit at a time, and shares nothing that
// changes.
class ModelFitter {
 public:
  ModelFitter(rpc::Loop& loop, predictors::ModelSet& models) : models_(models), background_(loop) {}

  // Calls `then` once the kernels' fits have every run that is known now. It calls it sooner if
  // that takes seconds, or too many are waiting.
  void AfterFits(std::vector<std::string> kernels, absl::Time now, std::function<void()> then);

  // Returns when it next wants to run. The end of a fit wakes the loop.
  absl::Time Turn(absl::Time now);

 private:
  struct Waiter {
    std::vector<std::string> kernels;
    uint64_t version;
    absl::Time deadline;
    std::function<void()> then;
  };

  bool IsDone(Waiter& waiter, absl::Time now) const;
  // Returns about how long it will take, or zero if there is none so pressing.
  absl::Duration Begin(predictors::FitPriority least);

  predictors::ModelSet& models_;
  std::vector<Waiter> waiters_;
  // When a fit may next begin for a kernel that has run again, and for one that is not in use.
  absl::Time new_runs_from_ = absl::InfinitePast();
  absl::Time unused_from_ = absl::InfinitePast();
  rpc::Background background_;
};

}  // namespace encke::broker
