// Has the worker of a busy device gather the inputs of the job that is next in line for it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "broker/jobs/job_table.h"
#include "broker/placement/matchmaker.h"

namespace encke::broker {

class Prefetches {
 public:
  Prefetches(const tuplespace::Space& space, const JobTable& table, const Matchmaker& matchmaker,
             const BufferCatalog& catalog)
      : space_(space), table_(table), matchmaker_(matchmaker), catalog_(catalog) {}

  // For a tuple whose key is a PrefetchKey.
  void Observe(const tuplespace::Change& change);
  // The backlog or a device's queue has changed.
  void MarkDirty() { dirty_ = true; }
  std::vector<v1::Transaction> Step(absl::Time now);

 private:
  const tuplespace::Space& space_;
  const JobTable& table_;
  const Matchmaker& matchmaker_;
  const BufferCatalog& catalog_;
  bool dirty_ = false;
  // A job has at most one prefetch, and so has a device.
  std::map<std::string, std::string> device_by_job_;
  std::set<std::string> devices_;
};

}  // namespace encke::broker
