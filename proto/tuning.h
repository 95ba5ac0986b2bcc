// What brokers, workers and clients all do with the messages of tuning.proto.
#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "encke/v1/job.pb.h"

namespace encke::schema {

inline std::string TuningKey(const std::string& family, const std::string& hardware, v1::Api api) {
  return absl::StrCat(family, "@", Digest(absl::StrCat(hardware, " ", api)).substr(0, 16));
}

// Null if the model has none with this id.
inline const v1::TuningModel::Problem* ProblemIn(const v1::TuningModel& model, uint64_t id) {
  const auto found = std::ranges::find(model.problems(), id, &v1::TuningModel::Problem::id);
  return found == model.problems().end() ? nullptr : &*found;
}

// The workload stays that of the first configuration, so that all of them have the same size.
inline void ApplyConfiguration(const v1::Configuration& configuration, v1::Call& call) {
  v1::Launch& launch = *call.mutable_launch();
  *launch.mutable_global() = configuration.global();
  *launch.mutable_local() = configuration.local();
  launch.set_shared_bytes(configuration.shared_bytes());
  int next = 0;
  for (v1::Binding& binding : *call.mutable_bindings()) {
    if (binding.has_local_bytes()) binding.set_local_bytes(configuration.local_bytes(next++));
  }
}

}  // namespace encke::schema
