// Writes what is learned of configurations into `tuning-model` tuples.
#pragma once

#include <string>

#include "broker/scheduler/core.h"

namespace encke::broker {

// Past this many, a problem's search is over.
inline constexpr int kMaxRunsOfProblem = 512;

// One problem of one job, on one kind of device.
struct TuningTarget {
  TuningTarget(const v1::Request& request, const PoolDevice& device, v1::Api api);

  // Has this problem alone, and no runs.
  v1::TuningModel blank;
  const std::string& key() const { return blank.key(); }
  uint64_t problem() const { return blank.problems(0).id(); }
};

class TuningRecords {
 public:
  explicit TuningRecords(Core& core) : core_(core) {}

  // `counted` trials took their time from an ordinary job.
  void RecordTrial(const TuningTarget& target, const v1::Configuration& configuration,
                   const v1::Trial::Outcome& outcome, bool counted);
  // For a trusted configuration that has failed a job.
  void Distrust(const v1::TunedChoice& choice, const std::string& why);
  // For one whose outputs were wrong on a job's inputs, in all models whose keys begin with
  // `prefix`.
  void DistrustEverywhere(const std::string& prefix, uint32_t index, const std::string& why);

  // `prefix` begins the keys that the caller may see.
  v1::TuningModelList List(const std::string& prefix,
                           const v1::ListTuningModelsRequest& request) const;

 private:
  // Chooses each problem's best, and keeps those kernels from expiring.
  void Save(v1::TuningModel model);
  void LimitModelsOf(const std::string& user);

  Core& core_;
};

}  // namespace encke::broker
