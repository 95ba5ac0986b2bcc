// The configurations that are about to be tried, so that none is suggested twice at once.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "broker/api/tuning_records.h"

namespace encke::broker {

struct TrialClaim {
  // In order. It has a configuration from kReading on.
  enum class Stage { kSearching, kReading, kReady, kRunning };

  TuningTarget target;
  // Otherwise it is for `encke tune`.
  bool for_ordinary_job;
  // Only a claim that is ready can expire.
  absl::Time expiry;
  Stage stage = Stage::kSearching;
  v1::Configuration configuration;
};
using TrialClaimPtr = std::shared_ptr<TrialClaim>;

// They are not stored: a new leader only loses the trials that were running.
class TrialClaims {
 public:
  // Null if the user has too many.
  TrialClaimPtr Add(const TuningTarget& target, bool for_ordinary_job);
  void Remove(const TrialClaimPtr& claim) { claims_.remove(claim); }

  // These two return null if there is none.
  TrialClaimPtr FindReady(const TuningTarget& target, bool for_ordinary_job) const;
  TrialClaimPtr FindRunning(const v1::Trial& trial) const;
  std::vector<uint32_t> IndexesFor(const TuningTarget& target) const;
  // Whether an ordinary job's trial is being prepared or run, for a model whose key begins so.
  bool IsBusy(const std::string& prefix) const;

 private:
  std::list<TrialClaimPtr> claims_;
};

}  // namespace encke::broker
