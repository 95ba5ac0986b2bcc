// Remembers for an hour the workers that left without draining, so that people can see them.
#pragma once

#include <map>
#include <string>

#include "broker/scheduler/core.h"

namespace encke::broker {

class LostWorkers {
 public:
  explicit LostWorkers(Core& core);

  // Sorted by name.
  google::protobuf::RepeatedPtrField<v1::LostWorker> List(absl::Time now);

 private:
  void Observe(const tuplespace::Change& change);
  void Expire(absl::Time now);

  const tuplespace::Space& space_;
  // By name. An entry without a time has only the devices of a worker whose own tuple is next to
  // go.
  std::map<std::string, v1::LostWorker> workers_;
};

}  // namespace encke::broker
