// The waiting jobs whose inputs a worker is gathering already, as the tuples describe them.
#pragma once

#include <map>
#include <set>
#include <string>

#include "broker/changes.h"
#include "encke/v1/job.pb.h"
#include "proto/assignment.h"
#include "proto/schema.h"

namespace encke::broker {

class Prefetches {
 public:
  // For a tuple whose key is a PrefetchKey.
  void Observe(const tuplespace::Change& change) {
    const v1::Tuple& tuple = *change.tuple;
    if (tuple.type() != schema::kAssignment) return;
    const std::string job = schema::JobKeyOf(tuple.key());
    if (Written(change))
      busy_.insert(devices_[job] = schema::Body<v1::JobAssignment>(tuple).device());
    if (Left(change)) busy_.erase(devices_.extract(job).mapped());
  }

  // By the job's key.
  const std::map<std::string, std::string>& devices() const { return devices_; }
  // A job has at most one, and so has a device.
  bool Concerns(const std::string& job, const std::string& device) const {
    return devices_.contains(job) || busy_.contains(device);
  }

 private:
  std::map<std::string, std::string> devices_;
  std::set<std::string> busy_;
};

}  // namespace encke::broker
