// Decides which attempts carry a trial of another configuration, and records how those ended.
// Placement uses the results without it, from the TuningTable.
#pragma once

#include <functional>
#include <vector>

#include "broker/api/trial_preparer.h"

namespace encke::broker {

class Tuner {
 public:
  Tuner(Core& core, rpc::Loop& loop, KernelLibrary& kernels);

  using Callback = std::function<void(const absl::StatusOr<v1::PreparedTrial>&)>;
  // For `encke tune`, whose trials have no budget.
  void PrepareTrial(const rpc::Identity& who, const v1::Request& request, const Callback& callback);
  v1::TuningModelList List(const rpc::Identity& who, const v1::ListTuningModelsRequest& request);

  // Records the attempts that have ended, and begins the searches that ordinary jobs have earned.
  void Turn();
  bool has_work() const { return !deferred_.empty(); }

 private:
  // These four are called while the core settles.
  void PlanTrial(const v1::Request& request, v1::Decision& decision);
  TrialClaimPtr ClaimWithinBudget(const v1::Request& request, const TrialPlace& place,
                                  double expected_seconds);
  // The best configuration for another problem in the range, which only needs checking on this one.
  TrialClaimPtr ClaimBestOf(const v1::TuningModel& model, const v1::Request& request,
                            const TrialPlace& place);
  // Now and then a job's own configuration is compared with the first again, on that job's inputs.
  TrialClaimPtr ClaimCheck(const v1::Request& request, const TuningTarget& target,
                           const v1::TunedChoice& choice, double expected_seconds);

  void RecordAttempt(const v1::Decision& decision);

  Core& core_;
  KernelLibrary& kernels_;
  TuningRecords records_{core_};
  TrialClaims claims_;
  // Work for the next Turn, which may change the space.
  std::vector<std::function<void()>> deferred_;
  // By a model's key and a problem: when to search again, after a search that found nothing.
  absl::flat_hash_map<std::pair<std::string, uint64_t>, absl::Time> paused_;
  // By KernelPrefixOf: the kernel's total time at its last check, and what that check took.
  struct Check {
    double total_seconds = 0;
    double spent_seconds = 0;
  };
  absl::flat_hash_map<std::string, Check> checks_;
  TrialPreparer preparer_;
};

}  // namespace encke::broker
