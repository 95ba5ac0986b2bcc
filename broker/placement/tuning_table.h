// The `tuning-model` tuples, parsed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "encke/v1/tuning.pb.h"
#include "tuplespace/space.h"

namespace encke::broker {

class TuningTable {
 public:
  void Observe(const tuplespace::Change& change);

  // By key, so that a user's models are together, and among those a kernel's.
  const std::map<std::string, v1::TuningModel>& models() const { return models_; }
  std::vector<const v1::TuningModel*> WithPrefix(const std::string& prefix) const;
  // Null if there is none.
  const v1::TuningModel::Problem* Find(const std::string& key, uint64_t problem) const;
  // The hashes of the configurations that run in place of this first one, somewhere.
  std::vector<std::string> TunedKernelsOf(const std::string& first) const;

 private:
  void Count(const v1::TuningModel& model, int change);

  std::map<std::string, v1::TuningModel> models_;
  // By the first configuration's hash, and then another's: for how many problems that is the best.
  absl::flat_hash_map<std::string, std::map<std::string, int>> tuned_kernels_;
};

}  // namespace encke::broker
